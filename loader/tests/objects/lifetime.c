// A constructor and a destructor, for which the compiler makes init and fini kernels.

__attribute__((visibility("protected"))) volatile int state;

__attribute__((constructor)) static void start(void) {
    state = 1;
}

__attribute__((destructor)) static void stop(void) {
    state = 2;
}
