#pragma once

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <string.h>

#include "../check.h"

// A kernel source built at run time for one GPU.
struct Build {
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
  cl_program program;
  cl_int status;
};

// Fills `gpus` with at most `room` of them, and returns how many it has.
static inline int list_gpus(cl_device_id *gpus, cl_uint room) {
  cl_platform_id platform;
  cl_uint count;
  CHECK(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, room, gpus, &count) == CL_SUCCESS);
  return count < room ? count : room;
}

#ifndef BUILD_OPTIONS
#define BUILD_OPTIONS ""
#endif

static inline struct Build build_on(cl_device_id gpu, const char *source) {
  struct Build b = {.device = gpu};
  CHECK(b.context = clCreateContext(NULL, 1, &b.device, NULL, NULL, NULL));
  CHECK(b.queue = clCreateCommandQueueWithProperties(b.context, b.device, NULL, NULL));
  CHECK(b.program = clCreateProgramWithSource(b.context, 1, &source, NULL, NULL));
  b.status = clBuildProgram(b.program, 1, &b.device, BUILD_OPTIONS, NULL, NULL);
  return b;
}

static inline struct Build build(const char *source) {
  cl_device_id gpu;
  list_gpus(&gpu, 1);
  return build_on(gpu, source);
}

// An array that is passed to a kernel and read back afterwards.
struct Array {
  void *data;
  size_t size;
};

static inline void launch(struct Build b, const char *name, size_t items, struct Array *arrays, int count) {
  CHECK(b.status == CL_SUCCESS);
  cl_kernel kernel = clCreateKernel(b.program, name, NULL);
  cl_mem buffers[count];
  for (int i = 0; i < count; i++) {
    CHECK(buffers[i] = clCreateBuffer(b.context, CL_MEM_COPY_HOST_PTR, arrays[i].size, arrays[i].data, NULL));
    CHECK(clSetKernelArg(kernel, i, sizeof buffers[i], &buffers[i]) == CL_SUCCESS);
  }
  CHECK(clEnqueueNDRangeKernel(b.queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL) == CL_SUCCESS);
  for (int i = 0; i < count; i++) {
    struct Array array = arrays[i];
    CHECK(clEnqueueReadBuffer(b.queue, buffers[i], CL_TRUE, 0, array.size, array.data, 0, NULL, NULL) == CL_SUCCESS);
    CHECK(clReleaseMemObject(buffers[i]) == CL_SUCCESS);
  }
}
