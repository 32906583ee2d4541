// The time until a kernel's result is on the host or, with an argument, the cost of a launch.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

#include "meter.h"

#define HIP(call) ((call) == hipSuccess ? (void)0 : (puts("failed: " #call), exit(1)))

__global__ void work(float a, const float *x, float *y, unsigned count) {
    if (threadIdx.x < count)
        y[threadIdx.x] += a * x[threadIdx.x];
}

int main(int count, char **) {
    float values[2] = {3, 1}, *buffer;
    HIP(hipMalloc(&buffer, sizeof values));
    HIP(hipMemcpy(buffer, values, sizeof values, hipMemcpyHostToDevice));
    work<<<1, 64>>>(2, buffer, buffer + 1, 1);
    HIP(hipMemcpy(values, buffer, sizeof values, hipMemcpyDeviceToHost));
    if (count == 1)
        meter_stop_since_exec();
    for (int i = 0; count > 1 && i < METER_WARM_UP; i++)
        work<<<1, 64>>>(2, buffer, buffer + 1, 1);
    HIP(hipDeviceSynchronize());
    while (count > 1 && meter_wants_more()) {
        meter_start();
        for (int i = 0; i < 256; i++)
            work<<<1, 64>>>(2, buffer, buffer + 1, 1);
        meter_stop(256);
        HIP(hipDeviceSynchronize());
    }
    HIP(hipGetLastError());
    printf("result %g\n", values[1]);
    meter_report();
}
