// A client whose calls depend on no timing and on no runtime. Its arguments are kernel.c, compiled,
// and perhaps the size of its ring.
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>

#include "../check.h"

#define OK(call) CHECK((call) == HSA_STATUS_SUCCESS)

enum { SMALLEST_RING = 64, STEPS = 150 };
static hsa_agent_t agents[3];
static hsa_amd_memory_pool_t host_pool;

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  agents[type] = agent;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_first_pool(hsa_amd_memory_pool_t pool, void *unused) {
  host_pool = pool;
  return HSA_STATUS_INFO_BREAK;
}

static uint64_t load_kernel(const char *path, hsa_agent_t gpu) {
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  uint64_t kernel;
  OK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
  OK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  OK(hsa_executable_freeze(executable, NULL));
  OK(hsa_executable_get_symbol_by_name(executable, "step.kd", &gpu, &symbol));
  OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
  return kernel;
}

static void submit(hsa_queue_t *queue, hsa_packet_type_t type, const void *packet) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  // The read index of amd_queue_t, since the number of calls would depend on timing.
  while (index - __atomic_load_n((uint64_t *)queue + 16, __ATOMIC_ACQUIRE) >= queue->size) {}
  uint16_t *slot = (uint16_t *)queue->base_address + index % queue->size * 32;
  memcpy(slot + 1, (const uint16_t *)packet + 1, 62);
  uint16_t fences = HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                    HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
  __atomic_store_n(slot, type | 1 << HSA_PACKET_HEADER_BARRIER | fences, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void work(const char *path, uint32_t ring) {
  OK(hsa_iterate_agents(note_agent, NULL));
  hsa_agent_t gpu = agents[HSA_DEVICE_TYPE_GPU];
  hsa_amd_agent_iterate_memory_pools(agents[HSA_DEVICE_TYPE_CPU], note_first_pool, NULL);
  uint64_t kernel = load_kernel(path, gpu), (*arguments)[2];
  OK(hsa_amd_memory_pool_allocate(host_pool, 4096, 0, (void **)&arguments));
  OK(hsa_amd_agents_allow_access(1, &gpu, NULL, arguments));
  unsigned *value = (unsigned *)arguments[STEPS], expected = *value = 1;
  hsa_signal_t gate, done;
  OK(hsa_signal_create(1, 0, NULL, &gate));
  OK(hsa_signal_create(STEPS, 0, NULL, &done));
  hsa_queue_t *queue;
  OK(hsa_queue_create(gpu, ring, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
  OK(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH));

  // While the gate is shut, the packets that a tool adds overflow the smallest ring.
  submit(queue, HSA_PACKET_TYPE_BARRIER_AND, &(hsa_barrier_and_packet_t){.dep_signal = {gate}});
  for (unsigned k = 0; k < STEPS; k++) {
    if (k == SMALLEST_RING - 1) hsa_signal_store_release(gate, 0);
    arguments[k][0] = (uint64_t)value, arguments[k][1] = k, expected = expected * 3 + k;
    hsa_kernel_dispatch_packet_t packet = {.setup = 1, .kernel_object = kernel, .kernarg_address = arguments[k],
                                           .workgroup_size_x = 1 + k, .workgroup_size_y = 1, .workgroup_size_z = 1,
                                           .grid_size_x = 1 + k, .grid_size_y = 1, .grid_size_z = 1,
                                           .completion_signal = done};
    submit(queue, HSA_PACKET_TYPE_KERNEL_DISPATCH, &packet);
  }
  CHECK(hsa_signal_wait_acquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) == 0);
  CHECK(*value == expected);
  OK(hsa_queue_destroy(queue));
  OK(hsa_amd_memory_pool_free(arguments));
}

int main(int count, char **arguments) {
  OK(hsa_init());
  OK(hsa_init());
  OK(hsa_shut_down());
  work(arguments[1], count > 2 ? atoi(arguments[2]) : SMALLEST_RING);
  OK(hsa_shut_down());
  return passed();
}
