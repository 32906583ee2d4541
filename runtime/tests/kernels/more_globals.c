// Linked with globals.c, so that the metadata describes the init and fini kernels twice.

extern __attribute__((visibility("protected"))) volatile unsigned steps;

__attribute__((constructor(200))) static void second(void) {
#ifdef TRAP
    __builtin_trap();
#endif
    steps = steps * 10 + 2;
}

__attribute__((destructor(200))) static void last_but_one(void) { steps = steps * 10 + 8; }
