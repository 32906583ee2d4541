// A tool that leaves all it does to cases/tools.c.
#include <stdbool.h>

void tool_is_constructed(void);
void tool_starts(void *table);
void tool_stops(void);

__attribute__((constructor)) static void construct(void) { tool_is_constructed(); }

bool OnLoad(void *table) {
    tool_starts(table);
    return true;
}

void OnUnload(void) { tool_stops(); }
