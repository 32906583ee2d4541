// Where the driver keeps a block of VRAM, once a peer in the hive has attached a part of it (I3).
#include "driver.h"

#include <sys/socket.h>

// The bytes of system memory that the first card has pinned or uses as its own.
static long gtt_in_use(void) {
    long bytes;
    FILE *file = fopen("/sys/class/drm/renderD128/device/mem_info_gtt_used", "r");
    REQUIRE(file && fscanf(file, "%ld", &bytes) == 1 && !fclose(file));
    return bytes;
}

CASE_WITH(UNSTARTED, attachment) {
    int ends[2];
    hsa_amd_ipc_memory_t handle;
    REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    bool is_owner = !fork();
    int other = ends[is_owner];
    close(ends[!is_owner]);
    start_runtime();
    if (is_owner) {
        MUST(hsa_amd_ipc_memory_create(allocate(gpus->coarse, 4096), 4096, &handle));
        REQUIRE(write(other, &handle, sizeof handle) > 0);
        _exit(read(other, &handle, 1));
    }
    hsa_queue_t *queue = new_queue(gpus[1].handle);
    REQUIRE(read(other, &handle, sizeof handle) > 0 && works(queue, &gpus[1]));
    uint32_t *words;
    long before = gtt_in_use();
    MUST(hsa_amd_ipc_memory_attach(&handle, 4096, 1, &gpus[1].handle, (void **)&words));
    STEP("moved", show("%s", gtt_in_use() - before >= 2 * MIB ? "yes" : "no"));
    CHECK(adds(queue, &gpus[1], words, words + 64));
}
