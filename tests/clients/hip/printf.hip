// Formatted output from a running kernel, which calls the host for it.
// prints: lane 0 of block 0: -7 0xff 2.50 text 1099511627776
// prints: lane 69 of block 0: 62 0xff 71.50 text 1099511627845
// prints: lane 69 of block 1: 62 0xff 71.50 text 1099511627845
#include "common.h"

__global__ void report(int *lengths) {
  int lane = threadIdx.x;
  if (lane % 69 != 0) return;
  lengths[blockIdx.x * 2 + lane / 69] = printf("lane %d of block %u: %d %#x %.2f %s %lld\n", lane, (unsigned)blockIdx.x,
                                               lane - 7, 255, lane + 2.5, "text", (1ll << 40) + lane);
}

int main() {
  Device<int> out(4);
  report<<<2, 70>>>(out.data);
  auto lengths = out.read();
  CHECK_EACH(4, lengths[i], i % 2 ? 53 : 51);
  return passed();
}
