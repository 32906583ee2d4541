// Preloaded into llama.cpp. It ends the program at its first token or, with $BENCH_LATER_TOKENS,
// after timing later ones.
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "meter.h"

// By then llama.cpp has settled on its graph of operations.
enum { UNTIMED_TOKENS = 3 };

#define SAMPLE "_Z21common_sampler_sampleP14common_samplerP13llama_contextib"

int sample(void *sampler, void *context, int index, int flag) __asm__(SAMPLE);
int sample(void *sampler, void *context, int index, int flag) {
    static int tokens, (*next)(void *, void *, int, int);
    next = next ?: dlsym(RTLD_NEXT, SAMPLE);
    int token = next(sampler, context, index, flag), is_first = !getenv("BENCH_LATER_TOKENS");
    if (is_first)
        meter_stop_since_exec();
    if (++tokens > UNTIMED_TOKENS)
        meter_stop(1);
    if (is_first || !meter_wants_more()) {
        meter_report();
        _exit(0);
    }
    if (tokens >= UNTIMED_TOKENS)
        meter_start();
    return token;
}
