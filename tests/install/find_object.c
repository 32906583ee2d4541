// Debian has no unwinder for musl. GCC's serves, given this function of glibc's.
#define _GNU_SOURCE
#include <link.h>
#include <stddef.h>

struct found {
    unsigned long long flags;
    void *start, *end, *link_map, *unwind_table;
};

static int consider(struct dl_phdr_info *object, size_t size, void *data) {
    struct found *found = data;
    int holds = 0;
    found->unwind_table = NULL;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        size_t start = object->dlpi_addr + segment->p_vaddr;
        holds |= segment->p_type == PT_LOAD && (size_t)found->start - start < segment->p_memsz;
        if (segment->p_type == PT_GNU_EH_FRAME) found->unwind_table = (void *)start;
    }
    return holds;
}

__attribute__((visibility("hidden"))) int _dl_find_object(void *address, struct found *found) {
    found->start = address;
    return dl_iterate_phdr(consider, found) ? 0 : -1;
}
