// What a debugger reads from outside: the list of code objects, and waves that have stopped (L6).
#include "suite.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

static struct link_map *listed(uint64_t delta) {
    struct r_debug *root = dlsym(RTLD_DEFAULT, "_amdgpu_r_debug");
    struct link_map *link = root->r_map;
    while (link && link->l_addr != delta)
        link = link->l_next;
    return link;
}

static hsa_status_t ask(hsa_loaded_code_object_t loaded, int attribute, void *value) {
    return loader_table().hsa_ven_amd_loader_loaded_code_object_get_info(loaded, attribute, value);
}

CASE(code_objects) {
    struct r_debug *root = dlsym(RTLD_DEFAULT, "_amdgpu_r_debug");
    struct file file = read_code_object("basic", gpus->target);
    void *mapped = mmap(NULL, file.size, PROT_READ, MAP_PRIVATE, open(file.path, O_RDONLY), 0);
    hsa_code_object_reader_t reader;
    hsa_executable_t executable = new_executable();
    hsa_loaded_code_object_t loaded;
    uint64_t delta;
    char uri[4200] = "", expected[4200];
    MUST(hsa_code_object_reader_create_from_memory(mapped, file.size, &reader));
    MUST(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, &loaded));
    MUST(ask(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA, &delta));
    EQUAL(root->r_version, 10);
    CHECK(!listed(delta));
    OK(hsa_executable_freeze(executable, NULL));
    snprintf(expected, sizeof expected, "memory://%d#offset=%p&size=%zu", getpid(), mapped, file.size);
    CHECK(root->r_state == RT_CONSISTENT && root->r_brk && listed(delta));
    CHECK(!strcmp(listed(delta)->l_name, expected));

    MUST(ask(loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI, uri));
    snprintf(expected, sizeof expected, "%s#offset=0&size=%zu", strrchr(file.path, '/'), file.size);
    CHECK(!strncmp(uri, "file:///", 8) && !strcmp(strrchr(uri, '/'), expected));
    OK(hsa_executable_destroy(executable));
    CHECK(!listed(delta));
}
