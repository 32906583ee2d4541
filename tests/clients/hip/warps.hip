// Shuffles, votes and data-parallel moves between the lanes of a wave.
#include "common.h"

struct Lane {
  int width, chosen, up, down, narrow, sum, shifted, votes, rank;
  double wide;
  unsigned long long ballot;
};

__global__ void exchange(Lane *out) {
  int i = thread_index();
  Lane lane;
  lane.width = warpSize;
  lane.chosen = __shfl(i, 5);
  lane.up = __shfl_up(i, 3);
  lane.down = __shfl_down(i, 7);
  lane.narrow = __shfl(i, 1, 8);
  lane.sum = i;
  for (int mask = warpSize / 2; mask; mask /= 2) lane.sum += __shfl_xor(lane.sum, mask);
  const int row_shift_right_2 = 0x112;
  lane.shifted = __builtin_amdgcn_update_dpp(-1, i, row_shift_right_2, 0xf, 0xf, false);
  lane.votes = __any(i == 70) * 2 + __all(i != 3);
  lane.wide = __shfl_xor(i * 1e10, 1);
  lane.ballot = i % 2 ? __ballot(i % 4 == 1) : 0;
  lane.rank = __lane_id();
  out[i] = lane;
}

int main() {
  int w;
  HIP(hipDeviceGetAttribute(&w, hipDeviceAttributeWarpSize, 0));
  const int n = 256;
  Device<Lane> out(n);
  exchange<<<2, n / 2>>>(out.data);
  auto lanes = out.read();
  CHECK_EACH(n, lanes[i].width, w);
  CHECK_EACH(n, lanes[i].rank, i % w);
  CHECK_EACH(n, lanes[i].chosen, i / w * w + 5);
  CHECK_EACH(n, lanes[i].up, i % w < 3 ? i : i - 3);
  CHECK_EACH(n, lanes[i].down, i % w + 7 >= w ? i : i + 7);
  CHECK_EACH(n, lanes[i].narrow, i / 8 * 8 + 1);
  CHECK_EACH(n, lanes[i].sum, i / w * w * w + w * (w - 1) / 2);
  CHECK_EACH(n, lanes[i].shifted, i % 16 < 2 ? -1 : i - 2);
  CHECK_EACH(n, lanes[i].votes, (i / w == 70 / w) * 2 + (i >= w));
  CHECK_EACH(n, lanes[i].wide, (i ^ 1) * 1e10);
  CHECK_EACH(n, lanes[i].ballot, i % 2 ? 0x2222222222222222ull >> (64 - w) : 0);
  return passed();
}
