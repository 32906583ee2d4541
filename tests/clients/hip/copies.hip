// Fills and copies: odd sizes and offsets, several megabytes, and two and three dimensions.
#include <cstring>

#include "common.h"

using Byte = unsigned char;

std::vector<Byte> pattern(int size) {
  return tabulate<Byte>(size, [](int i) { return i * 7 + i / 251; });
}

void fills() {
  Device<Byte> device(5000);
  HIP(hipMemset(device.data + 3, 0xab, 1001));
  HIP(hipMemsetD16(device.data + 2000, 0x0102, 101));
  HIP(hipMemsetD32Async(device.data + 4000, 0x04030201, 99, nullptr));
  auto bytes = device.read();
  CHECK_EACH(2000, bytes[i], i >= 3 && i < 1004 ? 0xab : 0);
  CHECK_EACH(2000, bytes[2000 + i], i < 202 ? 2 - i % 2 : 0);
  CHECK_EACH(1000, bytes[4000 + i], i < 396 ? 1 + i % 4 : 0);
}

void linear(int size) {
  auto source = pattern(size);
  Device<Byte> first(size + 8), second(size + 8);
  HIP(hipMemcpy(first.data + 1, source.data(), size, hipMemcpyHostToDevice));
  HIP(hipMemcpy(second.data + 5, first.data + 1, size, hipMemcpyDefault));
  auto bytes = second.read();
  CHECK_EACH(size + 8, bytes[i], i >= 5 && i < size + 5 ? source[i - 5] : 0);
}

void pitched() {
  const int width = 101, height = 20;
  auto source = pattern(width * height);
  Byte *device, *pinned;
  size_t pitch;
  HIP(hipMallocPitch(reinterpret_cast<void **>(&device), &pitch, width, height));
  HIP(hipMemcpy2D(device, pitch, source.data(), width, width, height, hipMemcpyHostToDevice));
  HIP(hipMemset2D(device + 2 * pitch + 10, pitch, 0xee, 30, 4));
  auto expected = [&](int x, int y) { return x >= 10 && x < 40 && y >= 2 && y < 6 ? 0xee : source[y * width + x]; };

  HIP(hipHostMalloc(&pinned, 128 * height));
  std::memset(pinned, 1, 128 * height);
  HIP(hipMemcpy2DAsync(pinned, 128, device, pitch, 100, height, hipMemcpyDeviceToHost, nullptr));
  HIP(hipStreamSynchronize(nullptr));
  CHECK_EACH(128 * height, pinned[i], i % 128 < 100 ? expected(i % 128, i / 128) : 1);
}

void volume() {
  auto source = pattern(16 * 8 * 4);
  Device<Byte> whole(source), part(8 * 3 * 2);
  hipMemcpy3DParms copy{};
  copy.srcPtr = make_hipPitchedPtr(whole.data, 16, 16, 8);
  copy.srcPos = make_hipPos(4, 2, 1);
  copy.dstPtr = make_hipPitchedPtr(part.data, 8, 8, 3);
  copy.extent = make_hipExtent(8, 3, 2);
  copy.kind = hipMemcpyDeviceToDevice;
  HIP(hipMemcpy3D(&copy));
  auto bytes = part.read();
  CHECK_EACH(bytes.size(), bytes[i], source[(i / 24 + 1) * 128 + (i / 8 % 3 + 2) * 16 + i % 8 + 4]);
}

int main() {
  fills();
  for (int size : {1, 63, 4097, 70'001, 5'000'003}) linear(size);
  pitched();
  volume();
  return passed();
}
