#include "suite.h"

enum { GUARD = 64, ROOM = 1024 };

struct answer {
    hsa_status_t status;
    _Alignas(16) unsigned char bytes[GUARD + ROOM];
};

static struct answer ask(query_t *query, uint64_t handle, int attribute, unsigned char filler) {
    struct answer answer;
    memset(answer.bytes, filler, sizeof answer.bytes);
    answer.status = query(handle, attribute, answer.bytes + GUARD);
    return answer;
}

static void describe(char *text, const struct attribute *attribute, unsigned char *value,
                     size_t size) {
    uint64_t number = 0;
    memcpy(&number, value, size < 8 ? size : 8);
    if (attribute->kind == TEXT) {
        sprintf(text, "\"%s\"", printable((char *)value, size));
    } else if (attribute->kind == AGENT) {
        strcpy(text, agent_label((hsa_agent_t){number}));
    } else if (attribute->kind == VARYING) {
        strcpy(text, memcmp(value, zeroed_memory, size) ? "not zero" : "zero");
    } else if (size <= 8) {
        sprintf(text, "%#lx", number);
    } else {
        // Most long values are masks with few bits, so only the bytes that are set are shown.
        text += sprintf(text, "bytes");
        for (size_t i = 0; i < size; i++)
            if (value[i])
                text += sprintf(text, " %zu=%02x", i, value[i]);
    }
}

static bool show_attribute(query_t *query, uint64_t handle, const struct attribute *attribute,
                           bool must_answer) {
    // A byte was left alone only if it kept both fillers.
    struct answer zeroed = ask(query, handle, attribute->id, 0);
    struct answer marked = ask(query, handle, attribute->id, 0xa5);
    size_t size = 0;
    for (size_t i = 0; i < sizeof marked.bytes; i++) {
        if (zeroed.bytes[i] == 0 && marked.bytes[i] == 0xa5)
            continue;
        if (i < GUARD)
            return show_failure("wrote before the buffer", "no such write");
        size = i - GUARD + 1;
    }
    if (zeroed.status != HSA_STATUS_SUCCESS)
        return must_answer ? expect_status(zeroed.status, 0) : show_status(zeroed.status);

    char text[32 + 8 * ROOM], expected[32];
    describe(text + sprintf(text, "%zu bytes, ", size), attribute, zeroed.bytes + GUARD, size);
    bool may_be_shorter = attribute->kind == TEXT || !must_answer;
    if (size == attribute->size || (may_be_shorter && size < attribute->size))
        return show("%s", text);
    sprintf(expected, "%zu bytes", attribute->size);
    return show_failure(text, expected);
}

void show_attributes(query_t *query, uint64_t handle, const struct attribute *table, size_t count,
                     bool must_answer) {
    for (const struct attribute *attribute = table; attribute < table + count; attribute++)
        STEP(attribute->name, show_attribute(query, handle, attribute, must_answer));
}

static int compare_names(const void *left, const void *right) { return strcmp(left, right); }

const char *sorted_names(query_t *query, const struct handles *symbols) {
    static char names[COUNT(symbols->all)][64], list[sizeof names];
    memset(names, 0, sizeof names);
    for (size_t i = 0; i < symbols->count; i++)
        MUST(query(symbols->all[i], HSA_CODE_SYMBOL_INFO_NAME, names[i]));
    qsort(names, symbols->count, sizeof names[0], compare_names);
    *list = 0;
    for (size_t i = 0; i < symbols->count; i++)
        strcat(strcat(list, i ? " " : ""), names[i]);
    return list;
}
