// Watches the real driver, and makes it act. The cases here use the conformance suite's support.
#pragma once

#include "suite.h"

#define MIB ((size_t)1 << 20)

// What the driver has said about this process on the first GPU, through its stream of SMI events.
struct driver_events {
    long stops, page_faults, migrations_to_vram, migrations_to_host;
};

void watch_driver(void);
// The totals since `watch_driver`. The stream holds a few dozen events, so ask often.
struct driver_events driver_events(void);

// Runs a packet, which the GPU does only once the driver has started the queues again.
void await_queue(hsa_queue_t *queue);

void write_setting(const char *path, const char *value);
// Private memory that has been written.
void *ordinary_memory(size_t size);

// Starts a graphics client, before the runtime. Each `crowd_vram` has it take so much VRAM for a
// moment that no buffer of CROWDED_OUT bytes can stay.
#define CROWDED_OUT (64 * MIB)
void start_rival(void);
void crowd_vram(void);
