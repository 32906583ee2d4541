// Calls whose ioctls the mainline kernel lacks.
#include "suite.h"

#include <fcntl.h>
#include <hsa/hsa_ven_amd_pc_sampling.h>

static hsa_status_t count_configuration(const hsa_ven_amd_pcs_configuration_t *it, void *count) {
    ++*(int *)count;
    return HSA_STATUS_SUCCESS;
}

static void on_samples(void *data, size_t size, size_t lost,
                       hsa_ven_amd_pcs_data_copy_callback_t copy, void *context) {}

#define SAMPLING(interval, bytes, callback)                                                        \
    HSA_VEN_AMD_PCS_METHOD_HOSTTRAP_V1, HSA_VEN_AMD_PCS_INTERVAL_UNITS_MICRO_SECONDS, interval, 0, \
        bytes, callback, NULL, &session

CASE_WITH(EMULATED, pc_sampling) {
    hsa_ven_amd_pcs_t session, unknown = {77};
    int count = 0;
    RETURNS(HSA_STATUS_ERROR, hsa_ven_amd_pcs_iterate_configuration(gpu, count_configuration, &count));
    EQUAL(count, 0);
    FAILS(INVALID_AGENT, hsa_ven_amd_pcs_iterate_configuration(cpu, count_configuration, &count));
    FAILS(INVALID_AGENT, hsa_ven_amd_pcs_create(cpu, SAMPLING(1, 4096, on_samples)));
    FAILS(INVALID_AGENT, hsa_ven_amd_pcs_create_from_id(1, cpu, SAMPLING(1, 4096, on_samples)));
    FAILS(INVALID_ARGUMENT, hsa_ven_amd_pcs_create(gpu, SAMPLING(0, 4096, on_samples)));
    FAILS(INVALID_ARGUMENT, hsa_ven_amd_pcs_create(gpu, SAMPLING(1, 64, on_samples)));
    FAILS(INVALID_ARGUMENT, hsa_ven_amd_pcs_create(gpu, SAMPLING(1, 4096, NULL)));
    FAILS(INVALID_ARGUMENT, hsa_ven_amd_pcs_create_from_id(1, gpu, SAMPLING(1, 0, on_samples)));
    FAILS(INVALID_ARGUMENT, hsa_ven_amd_pcs_start(unknown));
    FAILS(INVALID_ARGUMENT, hsa_ven_amd_pcs_flush(unknown));
    FAILS(INVALID_ARGUMENT, hsa_ven_amd_pcs_stop(unknown));
    FAILS(INVALID_ARGUMENT, hsa_ven_amd_pcs_destroy(unknown));
    RETURNS(HSA_STATUS_ERROR, hsa_ven_amd_pcs_create(gpu, SAMPLING(1, 4096, on_samples)));
}

CASE_WITH(EMULATED, streamed_counters) {
    uint32_t timeout = 5, copied = 9;
    bool lost = true;
    RETURNS(HSA_STATUS_ERROR, hsa_amd_spm_acquire(gpu));
    RETURNS(HSA_STATUS_ERROR,
            hsa_amd_spm_set_dest_buffer(gpu, 4096, &timeout, &copied, zeroed_memory, &lost));
    CHECK(timeout == 5 && copied == 0 && !lost);
    RETURNS(HSA_STATUS_ERROR, hsa_amd_spm_release(gpu));
    FAILS(INVALID_AGENT, hsa_amd_spm_acquire(cpu));
    FAILS(INVALID_AGENT, hsa_amd_spm_set_dest_buffer(cpu, 0, &timeout, &copied, NULL, &lost));
    FAILS(INVALID_AGENT, hsa_amd_spm_release(NONE(hsa_agent_t)));
}

CASE_WITH(EMULATED, storage) {
    hsa_amd_ais_file_handle_t file = {.fd = open("/dev/zero", O_RDWR)}, closed = {.fd = -1};
    void *memory = allocate(gpus->coarse, 4096);
    uint64_t copied = 9;
    RETURNS(HSA_STATUS_ERROR, hsa_amd_ais_file_read(file, memory, 4096, 0, &copied, NULL));
    EQUAL(copied, 0);
    RETURNS(HSA_STATUS_ERROR, hsa_amd_ais_file_write(file, memory, 4096, 0, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_ais_file_read(closed, memory, 4096, 0, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_ais_file_write(file, memory, 0, 0, NULL, NULL));
}
