// Waiting for one signal, for a group, and for any or all of several.
#include "suite.h"

#include <pthread.h>

#define EQ HSA_SIGNAL_CONDITION_EQ
#define NE HSA_SIGNAL_CONDITION_NE
#define LT HSA_SIGNAL_CONDITION_LT
#define GTE HSA_SIGNAL_CONDITION_GTE
#define BLOCKED HSA_WAIT_STATE_BLOCKED

#define WAITS(function)                                                                            \
    hsa_signal_store_relaxed(signal, -5);                                                          \
    EQUAL(function(signal, EQ, -5, UINT64_MAX, state), -5);                                        \
    EQUAL(function(signal, NE, 0, UINT64_MAX, state), -5);                                         \
    EQUAL(function(signal, LT, 0, UINT64_MAX, state), -5);                                         \
    EQUAL(function(signal, GTE, -5, UINT64_MAX, state), -5);                                       \
    EQUAL(function(signal, EQ, 0, 0, state), -5);                                                  \
    EQUAL(function(signal, LT, -5, milliseconds(2), state), -5);                                   \
    store_later(signal, 9);                                                                        \
    EQUAL(function(signal, GTE, 0, UINT64_MAX, state), 9);

CASE(one) {
    hsa_signal_t signal = new_signal(0);
    for (hsa_wait_state_t state = BLOCKED; state <= HSA_WAIT_STATE_ACTIVE; state++) {
        scope(state == BLOCKED ? "blocked" : "active");
        WAITS(hsa_signal_wait_scacquire)
        WAITS(hsa_signal_wait_acquire)
        WAITS(hsa_signal_wait_relaxed)
    }
}

static hsa_signal_t awaited;
static atomic_int woken;

static void *wait_for_zero(void *unused) {
    woken += reaches(awaited, 0);
    return NULL;
}

// Old kernels wake only one of the threads that wait on an event (E6).
static bool wakes_all(hsa_signal_value_t start, void (*change)(hsa_signal_t)) {
    pthread_t threads[3];
    awaited = new_signal(start);
    woken = 0;
    for (size_t i = 0; i < COUNT(threads); i++)
        REQUIRE(!pthread_create(&threads[i], NULL, wait_for_zero, NULL));
    REQUIRE(stays_at(awaited, start));
    change(awaited);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    return woken == COUNT(threads);
}

static void by_store(hsa_signal_t signal) { hsa_signal_store_relaxed(signal, 0); }
static void by_add(hsa_signal_t signal) { hsa_signal_add_relaxed(signal, 1); }
static void by_subtract(hsa_signal_t signal) { hsa_signal_subtract_screlease(signal, 1); }
static void by_and(hsa_signal_t signal) { hsa_signal_and_relaxed(signal, 2); }
static void by_xor(hsa_signal_t signal) { hsa_signal_xor_scacq_screl(signal, 1); }
static void by_exchange(hsa_signal_t signal) { hsa_signal_exchange_relaxed(signal, 0); }
static void by_cas(hsa_signal_t signal) { hsa_signal_cas_relaxed(signal, 1, 0); }

static void by_gpu(hsa_signal_t signal) {
    hsa_barrier_and_packet_t barrier = {.header = packet_header(HSA_PACKET_TYPE_BARRIER_AND),
                                        .completion_signal = signal};
    submit(new_queue(gpu), &barrier);
}

CASE(many_threads) {
    CHECK(wakes_all(1, by_store));
    CHECK(wakes_all(-1, by_add));
    CHECK(wakes_all(1, by_subtract));
    CHECK(wakes_all(1, by_and));
    CHECK(wakes_all(1, by_xor));
    CHECK(wakes_all(1, by_exchange));
    CHECK(wakes_all(1, by_cas));
    CHECK(wakes_all(1, by_gpu));
}

static hsa_signal_condition_t conditions[] = {EQ, LT, GTE};
static hsa_signal_value_t values[] = {0, 0, 5};
static hsa_signal_t signals[3];

static void reset_signals(void) {
    join_storing_thread();
    for (size_t i = 0; i < COUNT(signals); i++)
        signals[i] = new_signal(1);
}

CASE(groups) {
    hsa_signal_group_t group, none = {0};
    hsa_signal_t which;
    hsa_signal_value_t value;
    reset_signals();
    OK(hsa_signal_group_create(3, signals, 1, &cpu, &group));
    store_later(signals[2], 6);
    OK(hsa_signal_group_wait_any_scacquire(group, conditions, values, BLOCKED, &which, &value));
    CHECK(which.handle == signals[2].handle && value == 6);
    hsa_signal_store_relaxed(signals[2], 1);
    hsa_signal_store_relaxed(signals[1], -4);
    OK(hsa_signal_group_wait_any_relaxed(group, conditions, values, BLOCKED, &which, &value));
    CHECK(which.handle == signals[1].handle && value == -4);

    scope("bad");
    FAILS(INVALID_SIGNAL_GROUP,
          hsa_signal_group_wait_any_relaxed(none, conditions, values, BLOCKED, &which, &value));
    FAILS(INVALID_ARGUMENT,
          hsa_signal_group_wait_any_relaxed(group, NULL, values, BLOCKED, &which, &value));
    FAILS(INVALID_ARGUMENT,
          hsa_signal_group_wait_any_relaxed(group, conditions, values, BLOCKED, NULL, &value));
    OK(hsa_signal_group_destroy(group));
    FAILS(INVALID_SIGNAL_GROUP, hsa_signal_group_destroy(none));
    FAILS(INVALID_ARGUMENT, hsa_signal_group_create(0, signals, 1, &cpu, &group));
    FAILS(INVALID_ARGUMENT, hsa_signal_group_create(3, NULL, 1, &cpu, &group));
    FAILS(INVALID_ARGUMENT, hsa_signal_group_create(3, signals, 0, &cpu, &group));
    FAILS(INVALID_ARGUMENT, hsa_signal_group_create(3, signals, 1, NULL, &group));
    FAILS(INVALID_ARGUMENT, hsa_signal_group_create(3, signals, 1, &cpu, NULL));
}

CASE(any) {
    hsa_signal_value_t value = 0;
    reset_signals();
    EQUAL(hsa_amd_signal_wait_any(3, signals, conditions, values, 0, BLOCKED, &value), UINT32_MAX);
    EQUAL(hsa_amd_signal_wait_any(3, signals, conditions, values, milliseconds(5), BLOCKED, NULL),
          UINT32_MAX);
    store_later(signals[1], -2);
    EQUAL(hsa_amd_signal_wait_any(3, signals, conditions, values, UINT64_MAX, BLOCKED, &value), 1);
    EQUAL(value, -2);
    hsa_signal_store_relaxed(signals[0], 0);
    EQUAL(hsa_amd_signal_wait_any(3, signals, conditions, values, 0, BLOCKED, NULL), 0);
}

CASE(all) {
    hsa_signal_value_t seen[3] = {1, 1, 1};
    reset_signals();
    hsa_signal_store_relaxed(signals[0], 0);
    hsa_signal_store_relaxed(signals[1], -2);
    EQUAL(hsa_amd_signal_wait_all(3, signals, conditions, values, milliseconds(5), BLOCKED, NULL),
          UINT32_MAX);
    store_later(signals[2], 8);
    CHECK(hsa_amd_signal_wait_all(3, signals, conditions, values, UINT64_MAX, BLOCKED, seen) == 0 &&
          seen[0] == 0 && seen[1] == -2 && seen[2] == 8);
}
