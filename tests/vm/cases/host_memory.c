// The program's own memory, which the driver must pin if it has no SVM.
#include "driver.h"

#include <sys/mman.h>

#define BYTES (2 * MIB)

static bool reaches_vram(const char *memory, unsigned seed) {
    char *vram = allocate(gpus->coarse, BYTES), *host = allocate_shared(BYTES);
    return !hsa_memory_copy(vram, memory, BYTES) && copies(host, cpu, vram, gpu, BYTES) &&
           has_pattern(host, BYTES, seed);
}

// The driver pins only what can be written, and logs an error if it is asked for more.
CASE(read_only) {
    char *memory = ordinary_memory(BYTES);
    fill_pattern(memory, BYTES, 1);
    REQUIRE(!mprotect(memory + MIB, MIB, PROT_READ));
    CHECK(reaches_vram(memory, 1));
    REQUIRE(!mprotect(memory, MIB, PROT_READ));
    CHECK(reaches_vram(memory, 1));
}

// The driver keeps the old pages under such a lock, with no fault (M8).
CASE(replaced_while_locked) {
    void *address;
    hsa_queue_t *queue = new_queue(gpu);
    await_queue(queue);
    char *memory = ordinary_memory(BYTES);
    MUST(hsa_amd_memory_lock(memory, BYTES, &gpu, 1, &address));
    REQUIRE(!munmap(memory, BYTES));
    await_queue(queue);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    REQUIRE(mmap(memory, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0) == memory);
    fill_pattern(memory, BYTES, 2);
    CHECK(reaches_vram(memory, 2));
    OK(hsa_amd_memory_unlock(memory));
}
