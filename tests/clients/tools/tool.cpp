// A tool against AMD's hsa_api_trace.h. It prints the main thread's calls and every queue's packets,
// and puts a marker before each dispatch and a barrier after it.
//
// The build defines CORE(X), AMD_EXT(X) and so on, which apply X to each function of a table.
#include <hsa/hsa_api_trace.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>
#include <string>

static HsaApiTableContainer original;
static std::mutex names_lock;
static std::map<uint64_t, std::string> kernel_names;

// ROCr makes some calls of its own through the table. Only an iteration runs the client's code.
static thread_local bool is_runtimes = false;
struct Entry {
  bool outer = is_runtimes;
  explicit Entry(const char *name) {
    if (!outer && gettid() == getpid()) printf("call %s\n", name);
    is_runtimes = !strstr(name, "iterate");
  }
  ~Entry() { is_runtimes = outer; }
};

template <int id, typename F> struct Spy;
template <int id, typename R, typename... A> struct Spy<id, R (*)(A...)> {
  static inline R (*next)(A...);
  static inline const char *name;
  static R call(A... arguments) {
    Entry entry(name);
    return next(arguments...);
  }
  static void install(R (*&slot)(A...), const char *function) { next = slot, name = function, slot = call; }
};

static hsa_status_t get_symbol_info(hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute,
                                    void *value) {
  auto get = original.core.hsa_executable_symbol_get_info_fn;
  hsa_status_t status = get(symbol, attribute, value);
  uint32_t length;
  if (!status && attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT &&
      !get(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, &length)) {
    std::string name(length, 0);
    get(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, name.data());
    std::lock_guard<std::mutex> guard(names_lock);
    kernel_names[*static_cast<uint64_t *>(value)] = name;
  }
  return status;
}

// The place has been reserved in the GPU's own ring.
static void on_marker(const amd_aql_intercept_marker_t *marker, hsa_queue_t *queue, uint64_t place) {
  bool is_right = place < original.core.hsa_queue_load_write_index_relaxed_fn(queue);
  printf("marker of %lu, in the %s place\n", marker->user_data[0], is_right ? "right" : "wrong");
}

// It is registered last, so it runs first.
static void rewrite(const void *packets, uint64_t count, uint64_t index, void *,
                    hsa_amd_queue_intercept_packet_writer write) {
  auto *packet = static_cast<const hsa_kernel_dispatch_packet_t *>(packets);
  if (count != 1 || (packet->header & 0xff) != HSA_PACKET_TYPE_KERNEL_DISPATCH) return write(packets, count);
  struct {
    amd_aql_intercept_marker_t marker;
    hsa_kernel_dispatch_packet_t dispatch;
    hsa_barrier_and_packet_t barrier;
  } three = {{HSA_PACKET_TYPE_VENDOR_SPECIFIC, AMD_AQL_FORMAT_INTERCEPT_MARKER, {}, on_marker, {index}}, *packet, {}};
  three.barrier.header = (packet->header & ~0xff) | HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
  std::swap(three.barrier.completion_signal, three.dispatch.completion_signal);
  write(&three, 3);
}

static void print(const void *packets, uint64_t count, uint64_t index, void *queue,
                  hsa_amd_queue_intercept_packet_writer write) {
  for (uint64_t i = 0; i < count; i++) {
    const auto &it = static_cast<const hsa_kernel_dispatch_packet_t *>(packets)[i];
    if ((it.header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
      std::lock_guard<std::mutex> guard(names_lock);
      printf("dispatch queue %ld: %s, header %#x, grid %ux%ux%u, group %ux%ux%u, segments %u and %u\n", long(queue),
             kernel_names[it.kernel_object].c_str(), it.header, it.grid_size_x, it.grid_size_y, it.grid_size_z,
             it.workgroup_size_x, it.workgroup_size_y, it.workgroup_size_z, it.private_segment_size,
             it.group_segment_size);
    }
    printf("packet %lu of queue %ld: %lu of %lu, header %#x\n", index, long(queue), i, count, it.header);
  }
  write(packets, count);
}

static hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                                 void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
                                 uint32_t private_size, uint32_t group_size, hsa_queue_t **queue) {
  static std::atomic<long> queues;
  auto add = original.amd_ext.hsa_amd_queue_intercept_register_fn;
  hsa_status_t status = original.amd_ext.hsa_amd_queue_intercept_create_fn(agent, size, type, callback, data,
                                                                           private_size, group_size, queue);
  if (!status) status = add(*queue, print, reinterpret_cast<void *>(queues++));
  return status ? status : add(*queue, rewrite, nullptr);
}

static void on_own_queue(const hsa_queue_t *queue, hsa_agent_t, void *) {
  auto *unconst = const_cast<hsa_queue_t *>(queue);
  printf("own queue, status %d\n", original.amd_ext.hsa_amd_profiling_set_profiler_enabled_fn(unconst, 1));
}

extern "C" bool OnLoad(HsaApiTable *table, uint64_t version, uint64_t failures, const char *const *failed) {
  printf("tool starts with version %lu\n", version);
  for (uint64_t i = 0; i < failures; i++) printf("tool hears that %s failed\n", failed[i]);
  copyTables(table, &original.root);
  auto announce = original.amd_ext.hsa_amd_runtime_queue_create_register_fn;
  printf("tool registers: %#x", announce(on_own_queue, nullptr));
  printf(", and again: %#x\n", announce(on_own_queue, nullptr));
  table->core_->hsa_queue_create_fn = create_queue;
  table->core_->hsa_executable_symbol_get_info_fn = get_symbol_info;
#define SPY(part, name) Spy<__COUNTER__, decltype(table->part->name##_fn)>::install(table->part->name##_fn, #name);
#define SPY_CORE(name) SPY(core_, name)
#define SPY_AMD_EXT(name) SPY(amd_ext_, name)
  CORE(SPY_CORE)
  AMD_EXT(SPY_AMD_EXT)
  return true;
}

// The runtime must still work.
extern "C" void OnUnload() {
  uint64_t time;
  printf("tool stops, status %d\n", original.core.hsa_system_get_info_fn(HSA_SYSTEM_INFO_TIMESTAMP, &time));
}
