// Creating signals, and every form of every operation on them.
#include "suite.h"

// The values need all 64 bits.
#define START 0x0ff00000000000f0
#define OPERAND 0x00ff00000000003c

#define EACH_ORDER(TEST, operation, ...)                                                           \
    TEST(hsa_signal_##operation##_scacq_screl, __VA_ARGS__)                                        \
    TEST(hsa_signal_##operation##_scacquire, __VA_ARGS__)                                          \
    TEST(hsa_signal_##operation##_screlease, __VA_ARGS__)                                          \
    TEST(hsa_signal_##operation##_relaxed, __VA_ARGS__)                                            \
    TEST(hsa_signal_##operation##_acq_rel, __VA_ARGS__)                                            \
    TEST(hsa_signal_##operation##_acquire, __VA_ARGS__)                                            \
    TEST(hsa_signal_##operation##_release, __VA_ARGS__)

#define UPDATES(function, result)                                                                  \
    hsa_signal_store_relaxed(signal, START);                                                       \
    function(signal, OPERAND);                                                                     \
    STEP(#function, expect_number(hsa_signal_load_relaxed(signal), result));

#define EXCHANGES(function, ...)                                                                   \
    hsa_signal_store_relaxed(signal, START);                                                       \
    CHECK(function(signal, OPERAND) == START && hsa_signal_load_relaxed(signal) == OPERAND);

#define COMPARES(function, ...)                                                                    \
    hsa_signal_store_relaxed(signal, START);                                                       \
    CHECK(function(signal, 1, 2) == START && function(signal, START, -3) == START &&               \
          hsa_signal_load_relaxed(signal) == -3);

static void operate_on(hsa_signal_t signal) {
    EQUAL(hsa_signal_load_scacquire(signal), -7);
    EQUAL(hsa_signal_load_acquire(signal), -7);
    EQUAL(hsa_signal_load_relaxed(signal), -7);
    UPDATES(hsa_signal_store_relaxed, OPERAND)
    UPDATES(hsa_signal_store_screlease, OPERAND)
    UPDATES(hsa_signal_store_release, OPERAND)
    UPDATES(hsa_signal_silent_store_relaxed, OPERAND)
    UPDATES(hsa_signal_silent_store_screlease, OPERAND)
    EACH_ORDER(UPDATES, add, START + OPERAND)
    EACH_ORDER(UPDATES, subtract, START - OPERAND)
    EACH_ORDER(UPDATES, and, START & OPERAND)
    EACH_ORDER(UPDATES, or, START | OPERAND)
    EACH_ORDER(UPDATES, xor, START ^ OPERAND)
    EACH_ORDER(EXCHANGES, exchange)
    EACH_ORDER(COMPARES, cas)
    hsa_signal_store_relaxed(signal, INT64_MAX);
    hsa_signal_add_relaxed(signal, 1);
    EQUAL(hsa_signal_load_relaxed(signal), INT64_MIN);
    OK(hsa_signal_destroy(signal));
}

CASE(operations) {
    hsa_signal_t signal;
    scope("for any agent");
    operate_on(new_signal(-7));
    scope("for GPUs");
    OK(hsa_amd_signal_create(-7, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signal));
    operate_on(signal);
}

// Device code and HIP read the struct behind the handle (E4).
static void show_layout(hsa_signal_t signal) {
    const int64_t *fields = (const int64_t *)signal.handle;
    EQUAL(signal.handle % 64, 0);
    CHECK(fields[0] == 1 && fields[1] == 42);
    bool has_mailbox = fields[2], has_event = (uint32_t)fields[3];
    SHOW(has_mailbox);
    CHECK(has_event == has_mailbox);
    volatile hsa_signal_value_t *value;
    if (OBSERVE(hsa_amd_signal_value_pointer(signal, &value)))
        CHECK(value == &fields[1]);
    OK(hsa_signal_destroy(signal));
}

CASE(kinds) {
    hsa_agent_t both[] = {gpu, cpu};
    hsa_signal_t signal;
    scope("no consumers");
    show_layout(new_signal(42));
    scope("a GPU");
    if (OK(hsa_signal_create(42, 1, &gpu, &signal)))
        show_layout(signal);
    scope("a GPU and a CPU");
    if (OK(hsa_amd_signal_create(42, 2, both, 0, &signal)))
        show_layout(signal);
    scope("GPU only");
    if (OK(hsa_amd_signal_create(42, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signal)))
        show_layout(signal);
}

CASE(bad_arguments) {
    hsa_agent_t twice[] = {gpu, gpu}, nobody = {0};
    hsa_signal_t signal, live = new_signal(0);
    volatile hsa_signal_value_t *value;
    FAILS(INVALID_ARGUMENT, hsa_signal_create(0, 0, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_signal_create(0, 1, NULL, &signal));
    FAILS(INVALID_ARGUMENT, hsa_signal_create(0, 2, twice, &signal));
    OBSERVE(hsa_signal_create(0, 1, &nobody, &signal));
    FAILS(INVALID_ARGUMENT, hsa_amd_signal_create(0, 0, NULL, 0, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_signal_value_pointer(live, NULL));
    FAILS(INVALID_SIGNAL, hsa_amd_signal_value_pointer(BOGUS(hsa_signal_t), &value));
    FAILS(INVALID_ARGUMENT, hsa_signal_destroy(NONE(hsa_signal_t)));
    FAILS(INVALID_SIGNAL, hsa_signal_destroy(BOGUS(hsa_signal_t)));
    OK(hsa_signal_destroy(live));
}

// The driver has only 4,095 events for a process (E3).
CASE(more_than_events) {
    static hsa_signal_t signals[4200];
    hsa_queue_t *queue = new_queue(gpu);
    for (size_t i = 0; i < COUNT(signals); i++)
        signals[i] = new_signal(1);
    hsa_signal_t last = signals[COUNT(signals) - 1];
    store_later(last, 2);
    CHECK(reaches(last, 2));
    join_storing_thread();
    hsa_barrier_and_packet_t barrier = {.header = packet_header(HSA_PACKET_TYPE_BARRIER_AND),
                                        .completion_signal = last};
    submit(queue, &barrier);
    CHECK(reaches(last, 1));
    OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
    for (size_t i = 0; i < COUNT(signals); i++)
        MUST(hsa_signal_destroy(signals[i]));
}
