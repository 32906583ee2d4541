// Signals and their handlers.
#include <pthread.h>
#include <sys/ioctl.h>

#include "client.h"

static atomic_long calls;

static void churn(void) { OK(hsa.signal_destroy(new_signal(1))); }

// One of `number` threads is timed.
CASE(signals) {
    start();
    keep_busy(number - 1, churn);
    REPEAT(2000, churn());
}

static hsa_signal_t *new_signals(long count) {
    hsa_signal_t *signals = malloc(count * sizeof *signals);
    for (long i = 0; i < count; i++)
        signals[i] = new_signal(1);
    return signals;
}

// The first batch also pays for the driver's events, of which there are only so many.
CASE(many_signals) {
    start();
    while (meter_wants_more()) {
        meter_start();
        hsa_signal_t *signals = new_signals(number);
        for (long i = 0; i < number; i++)
            OK(hsa.signal_destroy(signals[i]));
        meter_stop(number);
        free(signals);
    }
}

CASE(stores) {
    start();
    hsa_signal_t signal = new_signal(1);
    REPEAT(20000, hsa.signal_store_screlease(signal, i));
}

// A store, and the fence without which a thread that is falling asleep can miss it.
__attribute__((noipa)) static void fenced_store(long value) { calls = value; }

CASE(stores_floor) { REPEAT(20000, fenced_store(i)); }

CASE(satisfied_waits) {
    start();
    hsa_signal_t signal = new_signal(0);
    REPEAT(20000, await_zero(signal, HSA_WAIT_STATE_BLOCKED));
}

static bool count_call(hsa_signal_value_t value, void *unused) {
    calls++;
    return false;
}

static void add_handlers(hsa_signal_t *signals, long count) {
    for (long i = 0; i < count; i++)
        OK(hsa.amd_signal_async_handler(signals[i], HSA_SIGNAL_CONDITION_EQ, 0, count_call, NULL));
}

// Long enough for the other thread to be asleep in the driver.
static void let_it_sleep(long pending) { usleep(1000 + pending / 2); }

// From the store until the storing thread sees that the handler has run. `number` others wait.
CASE(handler_latency) {
    start();
    hsa_signal_t signal = new_signal(1);
    add_handlers(new_signals(number), number);
    for (long round = 0; round < 40; round++) {
        hsa.signal_store_screlease(signal, 1);
        add_handlers(&signal, 1);
        let_it_sleep(number);
        meter_start();
        hsa.signal_store_screlease(signal, 0);
        while (calls == round)
            ;
        meter_stop(1);
    }
}

// The driver's two calls. Its own header needs libdrm's.
struct event_data { uint64_t unused[5]; uint32_t event_id, pad; };
struct wait_events { struct event_data *events; uint32_t count, for_all, timeout, result; };
struct set_event { uint32_t event_id, pad; };
#define SET_EVENT _IOW('K', 0x0a, struct set_event)
#define WAIT_EVENTS _IOWR('K', 0x0c, struct wait_events)

static void *sleep_on_events(void *request) {
    for (;; calls++)
        CHECK(!ioctl(meter_kfd(), WAIT_EVENTS, request));
    return NULL;
}

// The runtime only supplies the events.
CASE(handler_latency_floor) {
    start();
    hsa_signal_t *signals = new_signals(number + 1);
    struct event_data *events = calloc(number + 1, sizeof *events);
    for (long i = 0; i <= number; i++)
        events[i].event_id = ((struct signal *)signals[i].handle)->event_id;
    static struct wait_events wait = {.timeout = UINT32_MAX};
    wait.events = events, wait.count = number + 1;
    pthread_t sleeper;
    CHECK(!pthread_create(&sleeper, NULL, sleep_on_events, &wait));
    for (long round = 0; round < 40; round++) {
        struct set_event set = {events[number].event_id};
        let_it_sleep(number);
        meter_start();
        CHECK(!ioctl(meter_kfd(), SET_EVENT, &set));
        while (calls == round)
            ;
        meter_stop(1);
    }
}

// Adds that many handlers, and then has all of them run.
CASE(many_handlers) {
    start();
    hsa_signal_t *signals = new_signals(number);
    while (meter_wants_more()) {
        calls = 0;
        meter_start();
        add_handlers(signals, number);
        for (long i = 0; i < number; i++)
            hsa.signal_store_screlease(signals[i], 0);
        while (calls < number)
            ;
        meter_stop(number);
        for (long i = 0; i < number; i++)
            hsa.signal_store_screlease(signals[i], 1);
    }
}

// The handler is on the newest of `number` signals.
CASE(idle) {
    start();
    add_handlers(new_signals(number) + number - 1, 1);
    usleep(100000);
    meter_start();
    sleep(1);
    meter_stop(1);
}
