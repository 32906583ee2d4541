// A true assertion lets the kernel go on. A false one is reported, and ends the program.
// prints: the first launch passed
// fails with: Device-side assertion `thread_index\(\) < limit' failed
#include <cassert>

#include "common.h"

__global__ void bounded(int limit, int *out) {
  assert(thread_index() < limit);
  out[thread_index()] = 1;
}

int main() {
  Device<int> out(64);
  bounded<<<1, 64>>>(64, out.data);
  auto marks = out.read();
  CHECK_EACH(64, marks[i], 1);
  puts("the first launch passed");
  fflush(stdout);
  bounded<<<1, 64>>>(63, out.data);
  out.read();
  return passed();
}
