// Textures over linear memory, pitched memory and arrays, and a surface.
// amd stops with: L7.* a tiled image
#include "common.h"

constexpr int width = 40, height = 6, depth = 3, area = width * height;

// A plane, so that a linear filter gives its value between the texels too.
float ramp(float x, float y, float z) { return x + 64 * y + 512 * z; }

template <typename F>
__global__ void read_each(float *found, F read) {
  found[thread_index()] = read(float(threadIdx.x), float(blockIdx.x % height), float(blockIdx.x / height));
}

// What `read` gives for each texel's x, y and z.
template <typename F>
std::vector<float> gather(int rows, F read) {
  Device<float> found(rows * width);
  read_each<<<rows, width>>>(found.data, read);
  return found.read();
}

hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureFilterMode filter, bool repeats = false) {
  hipTextureDesc modes = {};
  for (auto &mode : modes.addressMode) mode = repeats ? hipAddressModeWrap : hipAddressModeClamp;
  modes.filterMode = filter;
  modes.normalizedCoords = repeats;
  hipTextureObject_t texture;
  HIP(hipCreateTextureObject(&texture, &resource, &modes, nullptr));
  return texture;
}

int main() {
  auto values =
      tabulate<float>(area * depth, [](int i) { return ramp(i % width, i / width % height, i / area); });
  auto shifted = [](int i, float x, float y, float z) {
    return ramp(fminf(i % width + x, width - 1), fminf(i / width % height + y, height - 1),
                fminf(i / area + z, depth - 1));
  };
  hipChannelFormatDesc format = hipCreateChannelDesc<float>();

  Device<float> line(values);
  hipResourceDesc resource = {hipResourceTypeLinear};
  resource.res.linear = {line.data, format, width * sizeof(float)};
  hipTextureObject_t texture = texture_of(resource, hipFilterModePoint);
  auto found =
      gather(1, [=] __device__(float x, float, float) { return tex1Dfetch<float>(texture, int(x)); });
  CHECK_EACH(width, found[i], values[i]);
  HIP(hipDestroyTextureObject(texture));

  // Twice the width, so that the pitch is not the one that the width implies.
  void *rows;
  size_t pitch, row = width * sizeof(float);
  HIP(hipMallocPitch(&rows, &pitch, 2 * row, height));
  HIP(hipMemcpy2D(rows, pitch, values.data(), row, row, height, hipMemcpyHostToDevice));
  resource = {hipResourceTypePitch2D};
  resource.res.pitch2D = {rows, format, width, height, pitch};
  texture = texture_of(resource, hipFilterModeLinear);
  found = gather(height,
                 [=] __device__(float x, float y, float) { return tex2D<float>(texture, x + 0.75f, y + 1); });
  CHECK_EACH(area, found[i], shifted(i, 0.25f, 0.5f, 0));
  HIP(hipDestroyTextureObject(texture));

  resource = {hipResourceTypeArray};
  hipArray_t &array = resource.res.array.array;
  HIP(hipMalloc3DArray(&array, &format, make_hipExtent(width, height, depth), hipArrayDefault));
  hipMemcpy3DParms copy = {};
  copy.srcPtr = make_hipPitchedPtr(values.data(), row, width, height);
  copy.dstArray = array;
  copy.extent = make_hipExtent(width, height, depth);
  copy.kind = hipMemcpyHostToDevice;
  HIP(hipMemcpy3D(&copy));
  texture = texture_of(resource, hipFilterModeLinear);
  found = gather(height * depth, [=] __device__(float x, float y, float z) {
    return tex3D<float>(texture, x + 1, y + 0.5f, z + 0.75f);
  });
  CHECK_EACH(area * depth, found[i], shifted(i, 0.5f, 0, 0.25f));
  HIP(hipDestroyTextureObject(texture));
  HIP(hipFreeArray(array));

  HIP(hipMallocArray(&array, &format, width, height, hipArraySurfaceLoadStore));
  HIP(hipMemcpy2DToArray(array, 0, 0, values.data(), row, row, height, hipMemcpyHostToDevice));
  texture = texture_of(resource, hipFilterModePoint, true);
  found = gather(height, [=] __device__(float x, float y, float) {
    return tex2D<float>(texture, (x + 7.5f) / width, (y + 0.5f) / height - 1);
  });
  CHECK_EACH(area, found[i], ramp((i + 7) % width, i / width, 0));
  HIP(hipDestroyTextureObject(texture));

  hipSurfaceObject_t surface;
  HIP(hipCreateSurfaceObject(&surface, &resource));
  gather(height, [=] __device__(float x, float y, float) {
    float value;
    surf2Dread(&value, surface, int(x) * sizeof value, int(y));
    surf2Dwrite(-value, surface, int(x) * sizeof value, int(y));
    return value;
  });
  HIP(hipMemcpy2DFromArray(found.data(), row, array, 0, 0, row, height, hipMemcpyDeviceToHost));
  CHECK_EACH(area, found[i], -values[i]);
  HIP(hipDestroySurfaceObject(surface));
  HIP(hipFreeArray(array));
  return passed();
}
