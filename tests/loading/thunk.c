// A library that drives a GPU through a libhsakmt of its own, as JAX's plug-in does.
#include <hsakmt/hsakmt.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "../clients/check.h"

enum { PAGE = 4096, SDMA_FENCE = 5, FENCE_BYTES = 16 };

static HSAuint32 gpu;
static HsaQueueResource queue;
static volatile uint32_t *ring, *result;

static void *host_page(void) {
  HsaMemFlags flags = {.ui32 = {.HostAccess = 1, .ExecuteAccess = 1, .NonPaged = 1, .Uncached = 1}};
  void *page;
  CHECK(!hsaKmtAllocMemory(0, PAGE, flags, &page) && !hsaKmtMapMemoryToGPU(page, PAGE, NULL));
  return memset(page, 0, PAGE);
}

void thunk_start(void) {
  HsaSystemProperties system;
  CHECK(!hsaKmtOpenKFD() && !hsaKmtAcquireSystemProperties(&system));
  gpu = system.NumNodes - 1;
  ring = host_page(), result = host_page();
}

void thunk_event(void) {
  HsaEvent *event;
  CHECK(!hsaKmtCreateEvent(&(HsaEventDescriptor){.EventType = HSA_EVENTTYPE_SIGNAL}, false, false, &event));
}

void thunk_enable(void) { CHECK(!hsaKmtRuntimeEnable(NULL, false)); }

void thunk_is_enabled(void) { CHECK(hsaKmtRuntimeEnable(NULL, false) == HSAKMT_STATUS_UNAVAILABLE); }

void thunk_queue(void) {
  CHECK(!hsaKmtCreateQueue(gpu, HSA_QUEUE_SDMA, 100, HSA_QUEUE_PRIORITY_NORMAL, (void *)ring, PAGE, NULL, &queue));
}

// Has its copy engine store a new number.
void thunk_work(void) {
  static uint32_t count;
  volatile uint32_t *packet = ring + count++ * FENCE_BYTES / 4;
  // Bits 16 and 17 make the store uncached.
  packet[0] = SDMA_FENCE | 3 << 16;
  packet[1] = (uintptr_t)result, packet[2] = (uintptr_t)result >> 32, packet[3] = count;
  __atomic_store_n(queue.Queue_write_ptr_aql, count * FENCE_BYTES, __ATOMIC_SEQ_CST);
  __atomic_store_n(queue.Queue_DoorBell_aql, count * FENCE_BYTES, __ATOMIC_SEQ_CST);
  while (*result != count) usleep(1000);
}

void thunk_stop(void) {
  CHECK(!hsaKmtDestroyQueue(queue.QueueId) && !hsaKmtReleaseSystemProperties() && !hsaKmtCloseKFD());
}

#ifdef BEFORE_MAIN
__attribute__((constructor)) static void come_first(void) { thunk_start(), BEFORE_MAIN; }
#endif
