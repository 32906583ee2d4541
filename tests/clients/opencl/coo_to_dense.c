// Turns a sparse matrix, given as rows, columns and values, into a dense one, on each GPU.
#include "common.h"

enum { height = 37, width = 53, entries = 301 };

static const char source[] =
    "kernel void scatter(global const int *rows, global const int *columns, global const float *values,"
    "                    global const int *width, global float *dense) {"
    "  size_t i = get_global_id(0);"
    "  dense[rows[i] * *width + columns[i]] = values[i];"
    "}";

int main(void) {
  static int rows[entries], columns[entries], stride = width;
  static float values[entries], dense[height * width], expected[height * width];
  for (int i = 0; i < entries; i++) {
    // The sides are coprime, so no two entries share a cell.
    rows[i] = i % height;
    columns[i] = i % width;
    expected[rows[i] * width + columns[i]] = values[i] = i + 0.5f;
  }
  struct Array arrays[] = {{rows, sizeof rows},
                           {columns, sizeof columns},
                           {values, sizeof values},
                           {&stride, sizeof stride},
                           {dense, sizeof dense}};
  cl_device_id gpus[8];
  for (int gpu = 0, count = list_gpus(gpus, 8); gpu < count; gpu++) {
    char name[64];
    CHECK(clGetDeviceInfo(gpus[gpu], CL_DEVICE_NAME, sizeof name, name, NULL) == CL_SUCCESS);
    printf("on %s\n", name);
    memset(dense, 0, sizeof dense);
    launch(build_on(gpus[gpu], source), "scatter", entries, arrays, 5);
    CHECK_EACH(height * width, dense[i], expected[i]);
  }
  return passed();
}
