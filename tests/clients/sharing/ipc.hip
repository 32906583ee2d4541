// Two processes take turns with one buffer, through a memory handle and an event handle.
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

const int n = 3000;

__global__ void mix(int *words, int factor) {
  if (int i = thread_index(); i < n) words[i] = words[i] * factor + i;
}

struct Handles {
  hipIpcMemHandle_t memory;
  hipIpcEventHandle_t ready;
};

int attach(int line) {
  Handles handles;
  CHECK(read(line, &handles, sizeof handles) == sizeof handles);
  int *words;
  hipEvent_t ready;
  HIP(hipIpcOpenMemHandle((void **)&words, handles.memory, hipIpcMemLazyEnablePeerAccess));
  HIP(hipIpcOpenEventHandle(&ready, handles.ready));
  HIP(hipEventSynchronize(ready));
  std::vector<int> seen(n);
  HIP(hipMemcpy(seen.data(), words, n * sizeof(int), hipMemcpyDeviceToHost));
  CHECK_EACH(n, seen[i], 3 + i);
  mix<<<(n + 63) / 64, 64>>>(words, 5);
  HIP(hipDeviceSynchronize());
  HIP(hipIpcCloseMemHandle(words));
  HIP(hipEventDestroy(ready));
  return 0;
}

int main() {
  int line[2], status;
  CHECK(pipe(line) == 0);
  if (fork() == 0) return close(line[1]), attach(line[0]);

  // The buffer is neither the first nor the last of its block.
  Device<int> before(n), words(std::vector<int>(n, 1)), after(n);
  Handles handles;
  hipEvent_t ready;
  HIP(hipEventCreateWithFlags(&ready, hipEventInterprocess | hipEventDisableTiming));
  HIP(hipIpcGetMemHandle(&handles.memory, words.data));
  HIP(hipIpcGetEventHandle(&handles.ready, ready));
  mix<<<(n + 63) / 64, 64>>>(words.data, 3);
  HIP(hipEventRecord(ready));
  CHECK(write(line[1], &handles, sizeof handles) == sizeof handles);
  CHECK(wait(&status) > 0 && status == 0);
  HIP(hipEventDestroy(ready));

  auto mixed = words.read(), first = before.read(), last = after.read();
  CHECK_EACH(n, mixed[i], (3 + i) * 5 + i);
  CHECK_EACH(n, first[i] | last[i], 0);
  return passed();
}
