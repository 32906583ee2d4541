// The log that a client asks for. Its wording is each runtime's own.
#include "suite.h"

// ROCr gives any smaller copy to a copy engine.
#define BYTES (1 << 20)

// Whether a copy within VRAM, which a kernel makes, or one to VRAM adds to the stream.
static bool logs_a_copy(int topic, bool within_vram) {
    uint8_t flags[8] = {topic < 0 ? 0 : 1 << topic}, none[8] = {0};
    char *device = allocate(gpus->coarse, 2 * BYTES), *host = allocate_shared(BYTES);
    FILE *stream = tmpfile();
    // The first copy also makes the queues.
    for (int round = 0; round < 2; round++) {
        MUST(hsa_amd_enable_logging(round ? flags : none, stream));
        REQUIRE(copies(device, gpu, within_vram ? device + BYTES : host, within_vram ? gpu : cpu, BYTES));
    }
    MUST(hsa_amd_enable_logging(none, NULL));
    long bytes = ftell(stream);
    fclose(stream);
    return bytes > 0;
}

CASE(topics) {
    CHECK(logs_a_copy(HSA_AMD_LOG_FLAG_AQL, true));
    CHECK(!logs_a_copy(HSA_AMD_LOG_FLAG_AQL, false));
    CHECK(logs_a_copy(HSA_AMD_LOG_FLAG_SDMA, false));
    CHECK(!logs_a_copy(HSA_AMD_LOG_FLAG_SDMA, true));
    CHECK(!logs_a_copy(-1, true));
}
