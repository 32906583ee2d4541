// beside LIBRARY STEP...: takes steps with the runtime, and with the library of thunk.c.
#include <dlfcn.h>
#include <fcntl.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../clients/check.h"

static hsa_agent_t cpu, gpu;
static void *thunk;
static char *thunk_path;

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
  *(cpu.handle ? &gpu : &cpu) = agent;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t first_pool(hsa_amd_memory_pool_t pool, void *found) {
  *(hsa_amd_memory_pool_t *)found = pool;
  return HSA_STATUS_INFO_BREAK;
}

static hsa_amd_memory_pool_t pool_of(hsa_agent_t agent) {
  hsa_amd_memory_pool_t pool;
  hsa_amd_agent_iterate_memory_pools(agent, first_pool, &pool);
  return pool;
}

void load(void) { CHECK(thunk = dlopen(thunk_path, RTLD_NOW)); }

void libdrm_is_absent(void) { CHECK(!dlopen("libdrm_amdgpu.so.1", RTLD_LAZY | RTLD_NOLOAD)); }

void start(void) {
  cpu.handle = 0;
  CHECK(!hsa_init() && !hsa_iterate_agents(note_agent, NULL));
}

void is_refused(void) { CHECK(hsa_init() == HSA_STATUS_ERROR_OUT_OF_RESOURCES); }

void stop(void) { CHECK(!hsa_shut_down()); }

// A kernel fills VRAM, and a copy engine brings that to the host.
static void fill_and_read(void *vram, int words) {
  static uint32_t value = 0x1000;
  uint32_t *host;
  hsa_signal_t done;
  CHECK(!hsa_amd_memory_pool_allocate(pool_of(cpu), words * 4, 0, (void **)&host));
  CHECK(!hsa_amd_agents_allow_access(1, &gpu, NULL, host) && !hsa_signal_create(1, 0, NULL, &done));
  CHECK(!hsa_amd_memory_fill(vram, ++value, words));
  CHECK(!hsa_amd_memory_async_copy(host, cpu, vram, gpu, words * 4, 0, NULL, done));
  CHECK(!hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED));
  CHECK_EACH(words, host[i], value);
}

enum { BYTES = 2 << 20 };

void work(void) {
  void *vram;
  CHECK(!hsa_amd_memory_pool_allocate(pool_of(gpu), BYTES, 0, &vram));
  fill_and_read(vram, BYTES / 4);
}

// Virtual memory is mapped by the render node's handles, which libdrm_amdgpu counts.
void map(void) {
  hsa_amd_vmem_alloc_handle_t memory;
  void *address;
  CHECK(!hsa_amd_vmem_address_reserve(&address, BYTES, 0, 0));
  CHECK(!hsa_amd_vmem_handle_create(pool_of(gpu), BYTES, MEMORY_TYPE_PINNED, 0, &memory));
  for (int round = 0; round < 2; round++) {
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, gpu};
    CHECK(!hsa_amd_vmem_map(address, BYTES, 0, memory, 0) && !hsa_amd_vmem_set_access(address, BYTES, &access, 1));

    // A graphics driver imports the same buffer, and lets go of it.
    int (*initialize)(int, int *, int *, void **) = dlsym(thunk, "amdgpu_device_initialize");
    int (*import)(void *, int, int, void **) = dlsym(thunk, "amdgpu_bo_import");
    int (*release)(void *) = dlsym(thunk, "amdgpu_bo_free");
    int dmabuf, version, render = fileno(fopen("/dev/dri/renderD128", "r+"));
    void *device, *imported[2];
    CHECK(!hsa_amd_vmem_export_shareable_handle(&dmabuf, memory, 0) && !initialize(render, &version, &version, &device));
    CHECK(!import(device, 2, dmabuf, imported) && !release(*imported));

    fill_and_read(address, BYTES / 4);
    CHECK(!hsa_amd_vmem_unmap(address, BYTES));
  }
}

// The parent has a device of libdrm_amdgpu's. The runtime that takes its file marks that with an owner.
void fork_worker(void) {
  int (*initialize)(int, int *, int *, void **) = dlsym(thunk, "amdgpu_device_initialize");
  int (*file_of)(void *) = dlsym(thunk, "amdgpu_device_get_fd");
  int status, version;
  void *device;
  CHECK(!initialize(open("/dev/dri/renderD128", O_RDWR), &version, &version, &device));
  if (!fork()) start(), work(), _exit(fcntl(file_of(device), F_GETOWN) != 0);
  CHECK(wait(&status) > 0 && status == 0);
  start();
  CHECK(fcntl(file_of(device), F_GETOWN) == getpid());
}

int main(int count, char **words) {
  thunk_path = words[1];
  for (int i = 2; i < count; i++) {
    void (*step)(void) = dlsym(strncmp(words[i], "thunk", 5) ? RTLD_DEFAULT : thunk, words[i]);
    puts(words[i]), fflush(stdout);
    step();
  }
  return passed();
}
