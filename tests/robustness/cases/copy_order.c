// Asynchronous copies of one direction land in order, whoever makes each, and none blocks its caller.
#include "suite.h"

// An engine that cannot wait, one that can, one without atomics, and kernels in place of any.
#define MAKERS "gfx906 early-polls|gfx1201|gfx1030 no-atomics,no-svm|gfx803"

enum { ROW = 64, ROWS = 4, BYTES = ROW * ROWS };
enum kind { PLAIN, PAGEABLE, BOX, ODD_BOX, KINDS };

// Writes `value` over the first row of `vram`, at least.
static void upload(enum kind kind, void *vram, char value, hsa_signal_t gate, hsa_signal_t done) {
    static char pageable[256][BYTES];
    char *from = kind == PAGEABLE ? pageable[(unsigned char)value] : allocate(&cpu, BYTES);
    memset(from, value, BYTES);
    if (kind == PLAIN || kind == PAGEABLE) {
        OK(hsa_amd_memory_async_copy(vram, gpus->handle, from, cpu.handle, ROW, 1, &gate, done));
        return;
    }
    // No engine takes a pitch that is not a multiple of 4.
    hsa_pitched_ptr_t target = {vram, ROW + (kind == ODD_BOX)}, source = {from, ROW};
    hsa_dim3_t zero = {0}, range = {ROW, ROWS - 1, 1};
    OK(hsa_amd_memory_async_copy_rect(&target, &zero, &source, &zero, &range, gpus->handle,
                                      hsaHostToDevice, 1, &gate, done));
}

CASE(no_kind_of_copy_passes_another, MAKERS) {
    start();
    char *vram = allocate(gpus, BYTES), value = 0, found;
    for (enum kind first = 0; first < KINDS; first++)
        for (enum kind second = 0; second < KINDS; second++) {
            hsa_signal_t gate = new_signal(1), earlier = new_signal(1), later = new_signal(1);
            upload(first, vram, ++value, gate, earlier);
            upload(second, vram, ++value, new_signal(0), later);
            // This gives the later copy its chance.
            usleep(10000);
            CHECK(hsa_signal_load_scacquire(later) == 1);
            hsa_signal_store_screlease(gate, 0);
            CHECK(await(earlier) == 0 && await(later) == 0);
            OK(hsa_memory_copy(&found, vram, 1));
            CHECK(found == value);
        }
}

CASE(copies_count_one_signal_down_together, MAKERS) {
    start();
    char *vram = allocate(gpus, BYTES), *host = allocate(&cpu, BYTES);
    hsa_signal_t gate = new_signal(1), done = new_signal(0);
    for (int i = 0; i < 8; i++) {
        hsa_signal_add_screlease(done, 2);
        upload(i % KINDS, vram, 1, gate, done);
        OK(hsa_amd_memory_async_copy(host, cpu.handle, vram, gpus->handle, 4, 1, &gate, done));
    }
    hsa_signal_store_screlease(gate, 0);
    CHECK(await(done) == 0);
}

CASE(a_download_does_not_wait_behind_an_upload_that_needs_it, MAKERS) {
    start();
    char *vram = allocate(gpus, BYTES), *host = allocate(&cpu, BYTES);
    hsa_signal_t downloaded = new_signal(1), uploaded = new_signal(1);
    upload(PLAIN, vram, 1, downloaded, uploaded);
    OK(hsa_amd_memory_async_copy(host, cpu.handle, vram, gpus->handle, 4, 0, NULL, downloaded));
    CHECK(await(uploaded) == 0);
}

CASE(more_copies_than_a_ring_holds_wait_behind_their_callers_signal, "gfx1030 fast|gfx803 fast") {
    start();
    char *vram = allocate(gpus, 4), *host = allocate(&cpu, 4);
    hsa_signal_t gate = new_signal(1), done = new_signal(8000);
    for (int i = 0; i < 8000; i++)
        OK(hsa_amd_memory_async_copy(vram, gpus->handle, host, cpu.handle, 4, 1, &gate, done));
    hsa_signal_store_screlease(gate, 0);
    CHECK(await(done) == 0);
}

// Its commands would fill a ring, so a kernel makes it. Kernels move nothing on a fast GPU.
CASE(a_copy_of_any_size_is_made, "gfx942,gfx942 fast") {
    start();
    size_t bytes = 180ul << 30;
    void *from = allocate(&gpus[0], bytes), *to = allocate(&gpus[1], bytes);
    OK(hsa_amd_agents_allow_access(1, &gpus[0].handle, NULL, to));
    hsa_signal_t done = new_signal(1);
    OK(hsa_amd_memory_async_copy(to, gpus[1].handle, from, gpus[0].handle, bytes, 0, NULL, done));
    CHECK(await(done) == 0);
}
