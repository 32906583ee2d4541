// A pool that grows in place, and one chunk again at another address, by way of a descriptor.
#include <unistd.h>

#include "common.h"

__global__ void count(int n, int *words) {
  if (int i = thread_index(); i < n) words[i] = i;
}

hipMemLocation gpu = {hipMemLocationTypeDevice, 0};

void map(void *address, size_t bytes, hipMemGenericAllocationHandle_t memory) {
  hipMemAccessDesc access = {gpu, hipMemAccessFlagsProtReadWrite};
  HIP(hipMemMap(address, bytes, 0, memory, 0));
  HIP(hipMemSetAccess(address, bytes, &access, 1));
}

std::vector<int> contents(const void *address, size_t bytes) {
  std::vector<int> words(bytes / sizeof(int));
  HIP(hipMemcpy(words.data(), address, bytes, hipMemcpyDeviceToHost));
  return words;
}

int main() {
  int supported;
  HIP(hipDeviceGetAttribute(&supported, hipDeviceAttributeVirtualMemoryManagementSupported, 0));
  CHECK(supported);
  hipMemAllocationProp kind = {};
  kind.type = hipMemAllocationTypePinned;
  kind.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
  kind.location = gpu;
  size_t chunk;
  HIP(hipMemGetAllocationGranularity(&chunk, &kind, hipMemAllocationGranularityMinimum));
  chunk *= 4;

  char *pool, *alias;
  hipMemGenericAllocationHandle_t chunks[3], imported;
  HIP(hipMemAddressReserve((void **)&pool, 64 * chunk, 0, nullptr, 0));
  for (int i = 0; i < 3; i++) {
    HIP(hipMemCreate(&chunks[i], chunk, &kind, 0));
    map(pool + i * chunk, chunk, chunks[i]);
  }
  const int n = chunk / sizeof(int);
  count<<<3 * n / 64, 64>>>(3 * n, (int *)pool);
  HIP(hipDeviceSynchronize());
  for (int part = 0; part < 3; part++) {
    auto words = contents(pool + part * chunk, chunk);
    CHECK_EACH(n, words[i], part * n + i);
  }
  unsigned long long access;
  HIP(hipMemGetAccess(&access, &gpu, pool));
  CHECK(access == hipMemAccessFlagsProtReadWrite);

  int descriptor;
  HIP(hipMemExportToShareableHandle(&descriptor, chunks[1], kind.requestedHandleType, 0));
  // From HIP 7 on, the pointer is the descriptor itself.
  void *shareable = HIP_VERSION_MAJOR >= 7 ? (void *)(intptr_t)descriptor : &descriptor;
  HIP(hipMemImportFromShareableHandle(&imported, shareable, kind.requestedHandleType));
  CHECK(close(descriptor) == 0);
  HIP(hipMemAddressReserve((void **)&alias, chunk, 0, nullptr, 0));
  map(alias, chunk, imported);
  for (int i = 0; i < 3; i++) {
    HIP(hipMemUnmap(pool + i * chunk, chunk));
    HIP(hipMemRelease(chunks[i]));
  }
  HIP(hipMemAddressFree(pool, 64 * chunk));
  auto words = contents(alias, chunk);
  CHECK_EACH(n, words[i], n + i);
  HIP(hipMemUnmap(alias, chunk));
  HIP(hipMemRelease(imported));
  HIP(hipMemAddressFree(alias, chunk));
  return passed();
}
