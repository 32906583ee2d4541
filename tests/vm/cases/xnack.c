// With HSA_XNACK=1 a kernel uses memory that nobody has told the driver of.
#include "driver.h"

static void start_watching(void) {
    bool enabled;
    MUST(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_XNACK_ENABLED, &enabled));
    REQUIRE(enabled);
    watch_driver();
}

static bool kernel_adds(hsa_queue_t *queue, uint32_t *out, uint32_t *in, uint32_t addend) {
    for (uint32_t i = 0; i < 64; i++)
        in[i] = i * i;
    bool right = run(queue, dispatch_packet(load(gpus, "basic"), gpu, "add", out, in, addend));
    for (uint32_t i = 0; i < 64; i++)
        right &= out[i] == i * i + addend;
    return right;
}

CASE(malloc) {
    start_watching();
    // The output's pages do not exist until the GPU touches them.
    uint32_t *in = malloc(4 * MIB), *out = malloc(4 * MIB);
    CHECK(kernel_adds(new_queue(gpu), out + MIB / 2, in, 5));
    CHECK(driver_events().page_faults > 0);
}

CASE(migration) {
    start_watching();
    hsa_queue_t *queue = new_queue(gpu);
    uint32_t *words = ordinary_memory(2 * MIB);
    hsa_amd_svm_attribute_pair_t wish = {HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, gpu.handle};
    MUST(hsa_amd_svm_attributes_set(words, 2 * MIB, &wish, 1));
    // The kernel's access moves the pages to VRAM, and checking its results brings them back.
    for (uint32_t round = 1; round <= 2; round++) {
        struct driver_events before = driver_events();
        CHECK(kernel_adds(queue, words + 64, words, round));
        CHECK(driver_events().migrations_to_vram > before.migrations_to_vram);
        CHECK(driver_events().migrations_to_host > before.migrations_to_host);
    }
}
