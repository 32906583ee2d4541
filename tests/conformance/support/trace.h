// Writes into the software GPU's log, to tell the runner what to compare there.
#pragma once

// Up to the next call, the log's lines on one of the runner's topics are compared under this title.
__attribute__((format(printf, 2, 3))) void trace(const char *topic, const char *format, ...);
void end_trace(void);
// Addresses in the range are shown by this name, which is one word.
void name_range(const char *name, const void *start, size_t size);
// Names a signal's struct and its mailbox, and returns the signal.
hsa_signal_t name_signal(const char *name, hsa_signal_t signal);
// Compares the buffer that holds the address: how it was allocated, and where it is mapped.
void trace_memory(const char *title, const void *address);
