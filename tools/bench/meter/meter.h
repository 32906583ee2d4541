// The stopwatch and the counters of every benchmark program. It is a preloaded library.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// Launches that are not timed. They touch every page of every ring, as a real driver does at once.
enum { METER_WARM_UP = 20000, METER_GRAPH_KERNELS = 1000 };

// A batch of operations lies between these. The report has the median batch.
void meter_start(void);
void meter_stop(long operations);
// Ends a batch of one operation that began with this process's exec.
void meter_stop_since_exec(void);
// Whether the batches so far are too few or too short.
int meter_wants_more(void);
// Prints a line of JSON, with the costs of one operation.
void meter_report(void);
// The descriptor of /dev/kfd, once a runtime has used it.
int meter_kfd(void);

// One of the runtime's functions, and the time spent in it since the first batch began.
struct meter_function {
    const char *name;
    long nanoseconds;
    int is_listed;
    struct meter_function *next;
};
void meter_add_call(struct meter_function *function, long nanoseconds);

#ifdef __cplusplus
}
#endif
