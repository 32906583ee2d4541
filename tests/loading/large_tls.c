// Like jemalloc and the sanitizers, it needs much of each thread's static storage.
__thread char block[BYTES] __attribute__((tls_model("initial-exec")));

char *block_of_this_thread(void) { return block; }
