// Writes, fills, copies, reads and samples an image of each kind, by commands and by kernels.
// amd stops with: L7.* a tiled image

// With clang 21, ROCm 6.4 declares no image functions for OpenCL C 1.2.
#define BUILD_OPTIONS "-cl-std=CL2.0"
#include "common.h"

static const char source[] =
    "#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable\n"
    "#define AT (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0)\n"
    "#define TURN(type, part, ...) kernel void turn_##type(read_only type from, write_only type to, global int4 *size) {"
    "  write_imagef(to, AT.part, read_imagef(from, AT.part).yzwx);"
    "  *size = (int4)(get_image_width(from), __VA_ARGS__, get_image_channel_order(from)); }\n"
    "#define BOTH(type, part, ...) TURN(type, part, __VA_ARGS__)"
    "  kernel void sample_##type(read_only type image, sampler_t sampler, global float4 *points) {"
    "  points[AT.x] = read_imagef(image, sampler, points[AT.x].part); }\n"
    "BOTH(image1d_t, x, 1, 1)"
    "BOTH(image2d_t, xy, get_image_height(from), 1)"
    "BOTH(image3d_t, xyzw, get_image_height(from), get_image_depth(from))"
    "BOTH(image1d_array_t, xy, get_image_array_size(from), 1)"
    "BOTH(image2d_array_t, xyzw, get_image_height(from), get_image_array_size(from))"
    "TURN(image1d_buffer_t, x, 1, 1)";

// Rows of this width need padding.
enum { width = 21, most = width * 6 * 4, points = 64 };

static const struct Kind {
  const char *type;
  cl_mem_object_type object;
  // The axes that are not a layer's number, and the sizes along all.
  int axes;
  size_t sizes[3];
} kinds[] = {
    {"image1d_t", CL_MEM_OBJECT_IMAGE1D, 1, {width, 1, 1}},
    {"image2d_t", CL_MEM_OBJECT_IMAGE2D, 2, {width, 6, 1}},
    {"image3d_t", CL_MEM_OBJECT_IMAGE3D, 3, {width, 6, 4}},
    {"image1d_array_t", CL_MEM_OBJECT_IMAGE1D_ARRAY, 1, {width, 4, 1}},
    {"image2d_array_t", CL_MEM_OBJECT_IMAGE2D_ARRAY, 2, {width, 6, 4}},
    {"image1d_buffer_t", CL_MEM_OBJECT_IMAGE1D_BUFFER, 1, {width, 1, 1}},
};

static struct Build b;
static const size_t origin[3];
// Blue, green, red and alpha.
static unsigned char texels[most][4];

static cl_mem new_image(const struct Kind *kind) {
  cl_image_format format = {CL_BGRA, CL_UNORM_INT8};
  cl_image_desc wanted = {kind->object, width, kind->sizes[1], kind->sizes[2], 4};
  if (kind->object == CL_MEM_OBJECT_IMAGE1D_BUFFER)
    wanted.buffer = clCreateBuffer(b.context, 0, width * 4, NULL, NULL);
  cl_mem image = clCreateImage(b.context, CL_MEM_READ_WRITE, &format, &wanted, NULL, NULL);
  CHECK(image);
  return image;
}

// The kernel's second argument is an image or a sampler, and its third is read back into `data`.
static void run(const char *verb, const struct Kind *kind, cl_mem image, void *second, void *data,
                size_t bytes, const size_t grid[3]) {
  char name[64];
  snprintf(name, sizeof name, "%s_%s", verb, kind->type);
  cl_kernel kernel = clCreateKernel(b.program, name, NULL);
  cl_mem buffer = clCreateBuffer(b.context, CL_MEM_COPY_HOST_PTR, bytes, data, NULL);
  void *arguments[] = {image, second, buffer};
  for (int i = 0; i < 3; i++) CHECK(!clSetKernelArg(kernel, i, sizeof(void *), &arguments[i]));
  CHECK(!clEnqueueNDRangeKernel(b.queue, kernel, 3, NULL, grid, NULL, 0, NULL, NULL));
  CHECK(!clEnqueueReadBuffer(b.queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL));
  CHECK(!clReleaseMemObject(buffer) && !clReleaseKernel(kernel));
}

static void transfer(const struct Kind *kind, cl_mem image) {
  const size_t *sizes = kind->sizes, count = width * sizes[1] * sizes[2];
  cl_mem turned = new_image(kind);
  int size[4] = {0};
  run("turn", kind, image, turned, size, sizeof size, sizes);
  CHECK_EACH(4, size[i], i < 3 ? (int)sizes[i] : CL_BGRA);

  // Columns 1 to 3 get a colour, and columns 10 to 12 the first image's 0 to 2.
  const size_t columns[3] = {3, sizes[1], sizes[2]};
  const float colour[4] = {1, 0.2f, 0, 0.6f};
  const unsigned char filled[4] = {0, 51, 255, 153}, turned_from[4] = {3, 0, 1, 2};
  static unsigned char found[most * 4];
  CHECK(!clEnqueueFillImage(b.queue, turned, colour, (size_t[3]){1}, columns, 0, NULL, NULL));
  CHECK(!clEnqueueCopyImage(b.queue, image, turned, origin, (size_t[3]){10}, columns, 0, NULL, NULL));
  CHECK(!clEnqueueReadImage(b.queue, turned, CL_TRUE, origin, sizes, 0, 0, found, 0, NULL, NULL));
  CHECK_EACH(count * 4, found[i],
             i / 4 % width - 1u < 3    ? filled[i % 4]
             : i / 4 % width - 10u < 3 ? texels[i / 4 - 10][i % 4]
                                       : texels[i / 4][turned_from[i % 4]]);
  CHECK(!clReleaseMemObject(turned));
}

// The texel that stands for a place along an axis, or -1 for the border.
static int resolve(int place, int size, cl_addressing_mode mode) {
  int repeated = (place + 8 * size) % (2 * size);
  if (mode == CL_ADDRESS_REPEAT) return repeated % size;
  if (mode == CL_ADDRESS_MIRRORED_REPEAT) return repeated < size ? repeated : 2 * size - 1 - repeated;
  if (place >= 0 && place < size) return place;
  return mode == CL_ADDRESS_CLAMP ? -1 : place < 0 ? 0 : size - 1;
}

static double blend(const struct Kind *kind, const double at[3], int linear, cl_addressing_mode mode,
                    int channel) {
  double sum = 0;
  for (int corner = 0; corner < 8; corner++) {
    double weight = 1;
    int index = 0;
    for (int axis = 2; axis >= 0; axis--) {
      int blends = linear && axis < kind->axes, step = corner >> axis & 1;
      int first = (int)(at[axis] - 0.5 * blends + 64) - 64;
      int place = resolve(first + step, kind->sizes[axis], mode);
      double share = blends * (at[axis] - 0.5 - first);
      weight *= place < 0 ? 0 : step ? share : 1 - share;
      index = index * kind->sizes[axis] + place;
    }
    if (weight) sum += weight * texels[index][channel < 3 ? 2 - channel : 3] / 255;
  }
  return sum;
}

static void sample(const struct Kind *kind, cl_mem image, int linear, int normalized,
                   cl_addressing_mode mode) {
  cl_sampler_properties properties[] = {CL_SAMPLER_NORMALIZED_COORDS,
                                        normalized,
                                        CL_SAMPLER_ADDRESSING_MODE,
                                        mode,
                                        CL_SAMPLER_FILTER_MODE,
                                        linear ? CL_FILTER_LINEAR : CL_FILTER_NEAREST,
                                        0};
  cl_sampler sampler = clCreateSamplerWithProperties(b.context, properties, NULL);
  CHECK(sampler);
  double at[points][3];
  float found[points * 4] = {0};
  for (int i = 0; i < points; i++)
    for (int axis = 0; axis < 3; axis++) {
      // Odd sixteenths, from two texels before the image to two beyond it.
      int size = kind->sizes[axis], is_layer = axis >= kind->axes;
      at[i][axis] = is_layer ? i % size : (i * (37 + 10 * axis) % (8 * size + 32) * 2 + 1) / 16.0 - 2;
      found[4 * i + axis] = at[i][axis] / (normalized && !is_layer ? size : 1);
    }
  run("sample", kind, image, sampler, found, sizeof found, (size_t[]){points, 1, 1});
  for (int i = 0; i < points * 4; i++) {
    double error = found[i] - blend(kind, at[i / 4], linear, mode, i % 4);
    if (!(error * error < 1e-4)) {
      printf("%s, linear %d, normalized %d, mode %#x: value %d is off by %g\n", kind->type, linear,
             normalized, mode, i, error);
      exit(1);
    }
  }
  CHECK(!clReleaseSampler(sampler));
}

int main(void) {
  b = build(source);
  CHECK(b.status == CL_SUCCESS);
  for (int i = 0; i < most * 4; i++) texels[i / 4][i % 4] = i * i % 251;
  for (const struct Kind *kind = kinds; kind < kinds + sizeof kinds / sizeof *kinds; kind++) {
    cl_mem image = new_image(kind);
    CHECK(!clEnqueueWriteImage(b.queue, image, CL_TRUE, origin, kind->sizes, 0, 0, texels, 0, NULL, NULL));
    transfer(kind, image);
    for (int linear = 0; linear < 2 && kind->object != CL_MEM_OBJECT_IMAGE1D_BUFFER; linear++) {
      sample(kind, image, linear, 0, CL_ADDRESS_CLAMP_TO_EDGE);
      sample(kind, image, linear, 0, CL_ADDRESS_CLAMP);
      sample(kind, image, linear, 1, CL_ADDRESS_CLAMP);
      sample(kind, image, linear, 1, CL_ADDRESS_REPEAT);
      sample(kind, image, linear, 1, CL_ADDRESS_MIRRORED_REPEAT);
    }
    CHECK(!clReleaseMemObject(image));
  }
  return passed();
}
