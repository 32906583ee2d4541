// What an ordinary C++ program expects of a library: its exceptions pass, and its callbacks have a
// thread's usual stack. The argument names the part to run.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>

#include "../clients/check.h"

#define OK(call) CHECK((call) == HSA_STATUS_SUCCESS)

// glibc takes this from each thread's stack, the software GPU's included.
thread_local volatile char work_array[6 << 20];

static hsa_agent_t gpu;
static hsa_amd_memory_pool_t vram;

template <class Handle> static hsa_status_t keep_first(Handle handle, void *place) {
    *static_cast<Handle *>(place) = handle;
    return HSA_STATUS_INFO_BREAK;
}

static void start() {
    OK(hsa_init());
    auto keep_last = [](hsa_agent_t agent, void *) { return gpu = agent, HSA_STATUS_SUCCESS; };
    OK(hsa_iterate_agents(keep_last, nullptr));
    hsa_amd_agent_iterate_memory_pools(gpu, keep_first, &vram);
}

// A new start is refused while any call still holds the old runtime.
static void restart() {
    OK(hsa_shut_down());
    start();
}

template <class Result, class... Arguments> static Result fail(Arguments...) {
    throw std::runtime_error("no use for it");
}

template <class Call> static void expect_exception(Call call) {
    try {
        call();
        CHECK(!"an exception");
    } catch (const std::runtime_error &error) {
        CHECK(!strcmp(error.what(), "no use for it") && !std::uncaught_exceptions());
    }
}

static void exceptions(const char *path) {
    expect_exception([] { hsa_iterate_agents(fail, nullptr); });
    expect_exception([] {
        auto nested = [](hsa_agent_t it, void *) { return hsa_amd_agent_iterate_memory_pools(it, fail, nullptr); };
        hsa_iterate_agents(nested, nullptr);
    });
    std::ifstream file(path);
    std::string code(std::istreambuf_iterator<char>(file), {});
    hsa_code_object_t object;
    void *memory;
    size_t bytes;
    OK(hsa_code_object_deserialize(code.data(), code.size(), nullptr, &object));
    expect_exception([&] { hsa_code_object_iterate_symbols(object, fail, nullptr); });
    expect_exception([&] { hsa_code_object_serialize(object, fail, {}, nullptr, &memory, &bytes); });

    OK(hsa_amd_memory_pool_allocate(vram, 4096, 0, &memory));
    hsa_amd_pointer_info_t info = {sizeof info};
    uint32_t count;
    hsa_agent_t *agents;
    expect_exception([&] { hsa_amd_pointer_info(memory, &info, fail, &count, &agents); });
    // The memory is freed all the same, and the next callback is called.
    int frees = 0;
    OK(hsa_amd_register_deallocation_callback(memory, fail, nullptr));
    OK(hsa_amd_register_deallocation_callback(memory, [](void *, void *it) { ++*(int *)it; }, &frees));
    expect_exception([&] { hsa_amd_memory_pool_free(memory); });
    CHECK(frees == 1 && hsa_amd_memory_pool_free(memory) == HSA_STATUS_ERROR_INVALID_ALLOCATION);
}

static void thread_exit() {
    auto run = [](void *) -> void * {
        hsa_iterate_agents([](hsa_agent_t, void *) -> hsa_status_t { pthread_exit(&gpu); }, nullptr);
        return nullptr;
    };
    pthread_t thread;
    void *result;
    CHECK(!pthread_create(&thread, nullptr, run, nullptr) && !pthread_join(thread, &result));
    CHECK(result == &gpu);
}

static std::atomic<int> deep_calls;

// The test sets a default stack of 8 MiB.
static void use_the_stack() {
    volatile char locals[7 << 20];
    for (size_t place = sizeof locals; place; place -= 1024)
        locals[place - 1] = work_array[0];
    deep_calls++;
}

static void stacks() {
    void *memory;
    OK(hsa_amd_memory_pool_allocate(vram, 1 << 20, 0, &memory));
    OK(hsa_amd_memory_fill(memory, 7, 1 << 18));
    hsa_signal_t signal;
    OK(hsa_signal_create(0, 0, nullptr, &signal));
    auto handler = [](hsa_signal_value_t, void *) { return use_the_stack(), false; };
    OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_EQ, 0, handler, nullptr));
    hsa_queue_t *queue;
    auto on_error = [](hsa_status_t, hsa_queue_t *, void *) { use_the_stack(); };
    OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, on_error, nullptr, 0, 0, &queue));
    // A dispatch with no dimensions.
    hsa_queue_store_write_index_relaxed(queue, 1);
    __atomic_store_n(static_cast<uint32_t *>(queue->base_address), HSA_PACKET_TYPE_KERNEL_DISPATCH, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, 0);
    while (deep_calls < 2)
        usleep(1000);
}

int main(int, char **arguments) {
    std::string part = arguments[1];
    start();
    if (part == "exceptions")
        exceptions(arguments[2]);
    else if (part == "thread_exit")
        thread_exit();
    else if (part == "stacks")
        stacks();
    else
        hsa_iterate_agents(fail, nullptr);
    restart();
    return passed();
}
