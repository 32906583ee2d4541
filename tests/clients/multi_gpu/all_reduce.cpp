// An RCCL all-reduce over every GPU, from one process.
#include <hip/hip_runtime_api.h>
#include <rccl/rccl.h>

#include <vector>

#include "../check.h"

#define OK(call) CHECK((call) == 0)

int main() {
  int gpus;
  OK(hipGetDeviceCount(&gpus));
  CHECK(gpus >= 2);
  std::vector<ncclComm_t> ranks(gpus);
  OK(ncclCommInitAll(ranks.data(), gpus, nullptr));

  // RCCL has one protocol for short messages and another for long ones.
  for (int count : {1001, 300001}) {
    std::vector<float> values(count);
    std::vector<float *> buffers(gpus);
    for (int gpu = 0; gpu < gpus; gpu++) {
      for (int i = 0; i < count; i++) values[i] = (gpu + 1) * i;
      OK(hipSetDevice(gpu));
      OK(hipMalloc(&buffers[gpu], count * sizeof(float)));
      OK(hipMemcpy(buffers[gpu], values.data(), count * sizeof(float), hipMemcpyHostToDevice));
    }
    OK(ncclGroupStart());
    for (int gpu = 0; gpu < gpus; gpu++)
      OK(ncclAllReduce(buffers[gpu], buffers[gpu], count, ncclFloat, ncclSum, ranks[gpu], nullptr));
    OK(ncclGroupEnd());
    for (int gpu = 0; gpu < gpus; gpu++) {
      OK(hipSetDevice(gpu));
      OK(hipMemcpy(values.data(), buffers[gpu], count * sizeof(float), hipMemcpyDeviceToHost));
      CHECK_EACH(count, values[i], i * (gpus * (gpus + 1) / 2));
    }
    for (float *buffer : buffers) OK(hipFree(buffer));
  }
  for (ncclComm_t rank : ranks) OK(ncclCommDestroy(rank));
  return passed();
}
