// Both twin files have a local symbol of this name.
static int twin = 1;
__attribute__((visibility("protected"))) int *first = &twin;
