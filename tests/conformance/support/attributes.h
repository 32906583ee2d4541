// Queries attributes into guarded buffers, to show what is written and how much of it.
#pragma once

enum attribute_kind {
    // Exactly `size` bytes, which are shown.
    NUMBER,
    // At most `size` bytes of text.
    TEXT,
    // `size` bytes that differ from run to run. Only whether they are all zero is shown.
    VARYING,
    // An agent's handle.
    AGENT,
};

struct attribute {
    const char *name;
    int id;
    enum attribute_kind kind;
    size_t size;
};

// Asks the object with this handle, as hsa_agent_get_info does.
typedef hsa_status_t query_t(uint64_t handle, int attribute, void *value);

#define ATTRIBUTE(prefix, name, kind, size) {#name, prefix##name, kind, size}
#define QUERY(function, type)                                                                      \
    static hsa_status_t query_##function(uint64_t handle, int attribute, void *value) {            \
        return function((type){handle}, attribute, value);                                         \
    }

// Any query may be refused, unless `must_answer` is set.
#define SHOW_ATTRIBUTES(function, handle, table, must_answer)                                      \
    show_attributes(query_##function, handle, table, COUNT(table), must_answer)
void show_attributes(query_t *query, uint64_t handle, const struct attribute *table, size_t count,
                     bool must_answer);

// The names of an executable's or a code object's symbols, whose order is not specified.
const char *sorted_names(query_t *query, const struct handles *symbols);
