// Device buffers whose words tell who wrote them, on the HSA runtime alone.
#pragma once

#include <hsa/hsa_ext_amd.h>

#include "../check.h"

// One for each protocol: within a packet, in fragments, and by rendezvous.
static const size_t sizes[] = {64, 20000, (2 << 20) + 4096};
#define SIZES (sizeof sizes / sizeof *sizes)

static hsa_amd_memory_pool_t pools[8];
static int gpu_count;

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *unused) {
  pools[gpu_count++] = pool;
  return HSA_STATUS_INFO_BREAK;
}

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  CHECK(!hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type == HSA_DEVICE_TYPE_GPU) hsa_amd_agent_iterate_memory_pools(agent, note_pool, NULL);
  return HSA_STATUS_SUCCESS;
}

static uint32_t word(int writer, size_t index) { return (index * 2654435761u) ^ (writer + 1); }

// On the GPU of `rank`, as `writer` fills it.
static void *device_buffer(int rank, size_t bytes, int writer) {
  if (!gpu_count) CHECK(!hsa_init() && !hsa_iterate_agents(note_agent, NULL) && gpu_count);
  uint32_t *words = malloc(bytes);
  void *buffer;
  for (size_t i = 0; i < bytes / 4; i++) words[i] = word(writer, i);
  CHECK(!hsa_amd_memory_pool_allocate(pools[rank % gpu_count], bytes, 0, &buffer));
  CHECK(!hsa_memory_copy(buffer, words, bytes));
  free(words);
  return buffer;
}

static void expect_words_and_free(void *buffer, size_t bytes, int writer) {
  uint32_t *words = malloc(bytes);
  CHECK(!hsa_memory_copy(words, buffer, bytes));
  CHECK(getenv("KEEP_BUFFERS") || !hsa_amd_memory_pool_free(buffer));
  CHECK_EACH(bytes / 4, words[i], word(writer, i));
  free(words);
}
