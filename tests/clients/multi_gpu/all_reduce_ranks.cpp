// An RCCL all-reduce with one GPU for each MPI rank. MPI carries only RCCL's id.
#include <hip/hip_runtime_api.h>
#include <mpi.h>
#include <rccl/rccl.h>

#include <vector>

#include "../check.h"

#define OK(call) CHECK((call) == 0)

int main() {
  int rank, ranks;
  OK(MPI_Init(nullptr, nullptr));
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK(ranks >= 2);
  ncclUniqueId id;
  if (!rank) OK(ncclGetUniqueId(&id));
  OK(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD));
  ncclComm_t all;
  OK(ncclCommInitRank(&all, ranks, id, rank));

  // RCCL has one protocol for short messages and another for long ones.
  for (int count : {1001, 300001}) {
    std::vector<float> values(count);
    for (int i = 0; i < count; i++) values[i] = (rank + 1) * i;
    float *buffer;
    OK(hipMalloc(&buffer, count * sizeof(float)));
    OK(hipMemcpy(buffer, values.data(), count * sizeof(float), hipMemcpyHostToDevice));
    OK(ncclAllReduce(buffer, buffer, count, ncclFloat, ncclSum, all, nullptr));
    OK(hipMemcpy(values.data(), buffer, count * sizeof(float), hipMemcpyDeviceToHost));
    CHECK_EACH(count, values[i], i * (ranks * (ranks + 1) / 2));
    OK(hipFree(buffer));
  }
  OK(ncclCommDestroy(all));
  OK(MPI_Finalize());
  return rank ? 0 : passed();
}
