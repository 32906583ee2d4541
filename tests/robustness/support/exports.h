// The exported functions, as the runner reads them from the symbol list and the headers.
#pragma once

enum kind {
    NO_MORE,
    NUMBER, ENUM, POINTER, CALLBACK,
    // The handles, with a queue's address.
    AGENT, SIGNAL, SIGNAL_GROUP, REGION, AMD_MEMORY_POOL, CACHE, ISA, WAVEFRONT, EXECUTABLE,
    EXECUTABLE_SYMBOL, CODE_OBJECT, CODE_SYMBOL, CODE_OBJECT_READER, LOADED_CODE_OBJECT, QUEUE,
    EXT_IMAGE, EXT_SAMPLER,
    KINDS,
};

struct export {
    const char *name;
    // Null for one of the loader extension's, which is at `table_offset` in its table.
    void *address;
    size_t table_offset;
    bool has_status;
    struct parameter {
        enum kind kind;
        const char *name;
    } parameters[13];
};
// It ends with one that has no name.
extern const struct export exports[];

// Every call that needs a running library says that there is none.
void expect_every_export_uninitialized(void);
