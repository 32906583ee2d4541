// A tool that says what happens to it, and keeps the table where a test can find it. With STATUS it
// is rocprofiler-register instead.
#include <stdint.h>
#include <stdio.h>

void *table;
void (*while_loading)(void), (*while_unloading)(void);

#ifdef IMPORTS
extern void IMPORTS(void);
void (*imported)(void) = IMPORTS;
#endif

#ifdef PRIORITY
const uint32_t HSA_AMD_TOOL_PRIORITY = PRIORITY;
#endif

#ifdef STATUS
int rocprofiler_register_library_api_table(const char *name, uint32_t (*import)(void), uint32_t version,
                                           void **tables, uint64_t count, uint64_t *id) {
    fprintf(stderr, "register %s %u %u %lu\n", name, import(), version, count);
    table = *tables, *id = 0;
    return STATUS;
}
#elif !defined(EMPTY)
_Bool OnLoad(void *given, uint64_t version, uint64_t failures, const char *const *failed) {
    fprintf(stderr, "load %s after %lu\n", NAME, failures);
    table = given;
    if (while_loading)
        while_loading();
    return !DECLINES;
}

void OnUnload(void) {
    fprintf(stderr, "unload %s\n", NAME);
    if (while_unloading)
        while_unloading();
}
#endif
