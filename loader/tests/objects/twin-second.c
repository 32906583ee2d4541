// Both twin files have a local symbol of this name.
static int twin = 2;
__attribute__((visibility("protected"))) int *second = &twin;
