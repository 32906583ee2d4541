#include <stdint.h>

int factor = TRIPLE;

int triple(int n) { return factor * n; }

__attribute__((amdgpu_kernel)) void plain(const uint16_t *from, uint64_t *to) { *to = triple(*from); }
