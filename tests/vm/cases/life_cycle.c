// The thread that holds the render nodes on older drivers (P8).
#include "driver.h"

#include <pthread.h>

static void *work_once(void *unused) {
    start_runtime();
    uint32_t *words = allocate(gpus->coarse, 4 * MIB);
    REQUIRE(adds(new_queue(gpu), gpus, words, words + 64));
    MUST(hsa_shut_down());
    return NULL;
}

// The process ends when its last thread does, and its buffered output is written.
CASE_WITH(UNSTARTED, last_thread_exits) {
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, work_once, NULL) && !pthread_join(thread, NULL));
    work_once(NULL);
    printf("buffered");
    pthread_exit(NULL);
}
