// A store to an address that nothing is mapped at ends the program, with the address in the report.
// fails with: (?i)fault.*0x0*1234567000
// hip-7.2 fails with: hipDeviceSynchronize\(\): hipErrorIllegalAddress
#include "common.h"

__global__ void store(int *address) { *address = 1; }

int main() {
  store<<<1, 1>>>(reinterpret_cast<int *>(0x1234567000));
  HIP(hipDeviceSynchronize());
  return passed();
}
