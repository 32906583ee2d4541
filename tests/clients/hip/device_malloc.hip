// The device's heap: objects that outlive their kernel, and a block that only the host can supply.
#include "common.h"

struct Shape {
  __device__ virtual int area() const = 0;
  __device__ virtual ~Shape() {}
};

struct Square : Shape {
  int side;
  __device__ explicit Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
};

struct Strip : Shape {
  int *cells, count;
  __device__ explicit Strip(int count) : cells(static_cast<int *>(malloc(count * 4))), count(count) {
    for (int i = 0; i < count; i++) cells[i] = 2;
  }
  __device__ ~Strip() override { free(cells); }
  __device__ int area() const override {
    int sum = 0;
    for (int i = 0; i < count; i++) sum += cells[i];
    return sum;
  }
};

__global__ void create(Shape **shapes) {
  int i = thread_index();
  shapes[i] = i % 2 ? static_cast<Shape *>(new Square(i)) : new Strip(i == 0 ? 5000 : i);
}

__global__ void measure(Shape **shapes, int *areas) {
  int i = thread_index();
  areas[i] = shapes[i]->area();
  delete shapes[i];
}

int main() {
  const int n = 96;
  HIP(hipDeviceSetLimit(hipLimitStackSize, 4096));
  Device<Shape *> shapes(n);
  Device<int> out(n);
  create<<<2, n / 2>>>(shapes.data);
  measure<<<1, n>>>(shapes.data, out.data);
  auto areas = out.read();
  CHECK_EACH(n, areas[i], i % 2 ? i * i : i == 0 ? 10000 : 2 * i);
  return passed();
}
