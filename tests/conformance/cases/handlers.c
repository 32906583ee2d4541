// Signal handlers and asynchronous functions.
#include "suite.h"

#include <pthread.h>

#define EQ HSA_SIGNAL_CONDITION_EQ

struct record {
    hsa_signal_t signal;
    hsa_signal_value_t value;
    pthread_t thread;
    // The handler asks to be kept until it has been called this often.
    int wanted;
    atomic_int calls;
};

static bool note_call(hsa_signal_value_t value, void *data) {
    struct record *record = data;
    record->value = value;
    record->thread = pthread_self();
    if (record->wanted)
        hsa_signal_store_relaxed(record->signal, 1);
    int wanted = record->wanted;
    return ++record->calls < wanted;
}

CASE(once) {
    static struct record record, other;
    hsa_signal_t signal = new_signal(5);
    OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_LT, 1, note_call, &record));
    OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_GTE, 9, note_call, &other));
    CHECK(stays_at(signal, 5) && record.calls == 0);
    hsa_signal_store_screlease(signal, -3);
    CHECK(counts_to(&record.calls, 1));
    EQUAL(record.value, -3);
    CHECK(!pthread_equal(record.thread, pthread_self()));
    hsa_signal_store_screlease(signal, -4);
    CHECK(stays_at(signal, -4) && record.calls == 1 && other.calls == 0);
    hsa_signal_or_screlease(signal, 0);
    hsa_signal_store_screlease(signal, 9);
    CHECK(counts_to(&other.calls, 1));
    OK(hsa_signal_destroy(signal));
}

CASE(kept) {
    static struct record record = {.wanted = 3};
    record.signal = new_signal(0);
    OK(hsa_amd_signal_async_handler(record.signal, EQ, 0, note_call, &record));
    for (int call = 1; call <= 3; call++) {
        CHECK(counts_to(&record.calls, call));
        hsa_signal_store_screlease(record.signal, 0);
    }
    CHECK(stays_at(record.signal, 0) && record.calls == 3);
}

CASE(from_the_gpu) {
    static struct record records[100];
    hsa_queue_t *queue = new_queue(gpu);
    for (size_t i = 0; i < COUNT(records); i++) {
        hsa_barrier_and_packet_t barrier = {.header = packet_header(HSA_PACKET_TYPE_BARRIER_AND),
                                            .completion_signal = new_signal(1)};
        MUST(hsa_amd_signal_async_handler(barrier.completion_signal, EQ, 0, note_call,
                                          &records[i]));
        submit(queue, &barrier);
    }
    size_t handled = 0;
    while (handled < COUNT(records) && counts_to(&records[handled].calls, 1))
        handled++;
    EQUAL(handled, COUNT(records));
}

static bool register_and_destroy(hsa_signal_value_t value, void *data) {
    struct record *record = data;
    MUST(hsa_signal_destroy(record->signal));
    MUST(hsa_amd_signal_async_handler(new_signal(0), EQ, 0, note_call, record));
    return false;
}

CASE(calling_back_in) {
    static struct record record;
    hsa_signal_t signal = record.signal = new_signal(0);
    OK(hsa_amd_signal_async_handler(signal, EQ, 0, register_and_destroy, &record));
    CHECK(counts_to(&record.calls, 1));
}

static void note_function(void *record) { note_call(0, record); }

CASE(functions) {
    static struct record record;
    for (int i = 0; i < 3; i++)
        OK(hsa_amd_async_function(note_function, &record));
    CHECK(counts_to(&record.calls, 3));
    CHECK(!pthread_equal(record.thread, pthread_self()));
}

CASE(bad_arguments) {
    static struct record record;
    hsa_signal_t signal = new_signal(1), gpu_only;
    MUST(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &gpu_only));
    FAILS(INVALID_ARGUMENT, hsa_amd_async_function(NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_signal_async_handler(signal, EQ, 0, NULL, NULL));
    FAILS(INVALID_SIGNAL, hsa_amd_signal_async_handler(BOGUS(hsa_signal_t), EQ, 0, note_call, 0));
    FAILS(INVALID_SIGNAL, hsa_amd_signal_async_handler(NONE(hsa_signal_t), EQ, 0, note_call, 0));
    OBSERVE(hsa_amd_signal_async_handler(gpu_only, EQ, 0, note_call, &record));
}
