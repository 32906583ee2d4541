// Each of four MPI ranks passes device buffers to the next, until its own comes back.
#include <mpi.h>

#include "device.h"

int main(void) {
  int rank, ranks;
  CHECK(!MPI_Init(NULL, NULL));
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK(ranks == 4);
  for (int size = 0; size < SIZES; size++) {
    size_t bytes = sizes[size];
    void *held = device_buffer(rank, bytes, rank);
    for (int step = 0; step < ranks; step++) {
      void *next = device_buffer(rank, bytes, -1);
      CHECK(!MPI_Sendrecv(held, bytes, MPI_BYTE, (rank + 1) % ranks, step, next, bytes, MPI_BYTE,
                          (rank + ranks - 1) % ranks, step, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
      expect_words_and_free(held, bytes, (rank + ranks - step) % ranks);
      held = next;
    }
    expect_words_and_free(held, bytes, rank);
  }
  CHECK(!MPI_Finalize());
  return rank ? 0 : passed();
}
