// work [launches | graph | upload]: without an argument, the time until a result is on the host.
#include <hip/hip_runtime.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "meter.h"

#define HIP(call) ((call) == hipSuccess ? (void)0 : (puts("failed: " #call), exit(1)))

__global__ void work(float a, const float *x, float *y, unsigned count) {
    if (threadIdx.x < count)
        y[threadIdx.x] += a * x[threadIdx.x];
}

static void launch(float *buffer, int count, hipStream_t stream = nullptr) {
    for (int i = 0; i < count; i++)
        work<<<1, 64, 0, stream>>>(2, buffer, buffer + 1, 1);
}

static void time_launches(float *buffer) {
    launch(buffer, METER_WARM_UP);
    HIP(hipDeviceSynchronize());
    while (meter_wants_more()) {
        meter_start();
        launch(buffer, 256);
        meter_stop(256);
        HIP(hipDeviceSynchronize());
    }
}

static void time_replays(float *buffer) {
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t ready;
    HIP(hipStreamCreate(&stream));
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch(buffer, METER_GRAPH_KERNELS, stream);
    HIP(hipStreamEndCapture(stream, &graph));
    HIP(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    for (int launched = 0; meter_wants_more(); launched += METER_GRAPH_KERNELS) {
        meter_start();
        HIP(hipGraphLaunch(ready, stream));
        if (launched >= METER_WARM_UP)
            meter_stop(1);
        HIP(hipStreamSynchronize(stream));
    }
}

// A tensor at a time, from a file that is in the page cache and has just been mapped.
static void time_upload() {
    enum { TENSORS = 32, TENSOR = 4 << 20, MODEL = TENSORS * TENSOR };
    std::vector<char> tensor(TENSOR);
    FILE *file = tmpfile();
    for (int i = 0; i < TENSORS; i++) {
        tensor.assign(TENSOR, i + 1);
        fwrite(tensor.data(), 1, TENSOR, file);
    }
    fflush(file);
    meter_start();
    char *mapped = (char *)mmap(nullptr, MODEL, PROT_READ, MAP_SHARED, fileno(file), 0), *model;
    HIP(hipMalloc(&model, MODEL));
    for (int at = 0; at < MODEL; at += TENSOR)
        HIP(hipMemcpy(model + at, mapped + at, TENSOR, hipMemcpyHostToDevice));
    meter_stop(1);
}

int main(int count, char **arguments) {
    std::string job = count > 1 ? arguments[1] : "";
    float values[2] = {3, 1}, *buffer;
    HIP(hipMalloc(&buffer, sizeof values));
    HIP(hipMemcpy(buffer, values, sizeof values, hipMemcpyHostToDevice));
    launch(buffer, 1);
    HIP(hipMemcpy(values, buffer, sizeof values, hipMemcpyDeviceToHost));
    if (job == "launches")
        time_launches(buffer);
    else if (job == "graph")
        time_replays(buffer);
    else if (job == "upload")
        time_upload();
    else
        meter_stop_since_exec();
    HIP(hipGetLastError());
    printf("result %g\n", values[1]);
    meter_report();
}
