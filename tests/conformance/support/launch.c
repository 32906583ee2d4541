#include "suite.h"

#include <sched.h>

const char *kernel_folder;

struct file read_code_object(const char *name, const char *target) {
    struct file file;
    snprintf(file.path, sizeof file.path, "%s/%s-%s.hsaco", kernel_folder, name, target);
    FILE *stream = fopen(file.path, "rb");
    REQUIRE(stream && !fseek(stream, 0, SEEK_END));
    file.size = ftell(stream);
    file.bytes = malloc(file.size);
    rewind(stream);
    REQUIRE(fread(file.bytes, file.size, 1, stream) && !fclose(stream));
    return file;
}

hsa_code_object_reader_t new_reader(const char *name, const char *target) {
    struct file file = read_code_object(name, target);
    hsa_code_object_reader_t reader;
    MUST(hsa_code_object_reader_create_from_memory(file.bytes, file.size, &reader));
    return reader;
}

hsa_executable_t new_executable(void) {
    hsa_executable_t executable;
    MUST(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                   &executable));
    return executable;
}

hsa_executable_t load(const struct agent *agent, const char *name) {
    hsa_executable_t executable = new_executable();
    hsa_code_object_reader_t reader = new_reader(name, agent->target);
    MUST(hsa_executable_load_agent_code_object(executable, agent->handle, reader, NULL, NULL));
    MUST(hsa_executable_freeze(executable, NULL));
    MUST(hsa_code_object_reader_destroy(reader));
    return executable;
}

hsa_executable_symbol_t find_symbol(hsa_executable_t executable, hsa_agent_t agent,
                                    const char *name) {
    hsa_executable_symbol_t symbol;
    MUST(hsa_executable_get_symbol_by_name(executable, name, &agent, &symbol));
    return symbol;
}

uint64_t symbol_number(hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute) {
    uint64_t value = 0;
    MUST(hsa_executable_symbol_get_info(symbol, attribute, &value));
    return value;
}

hsa_ven_amd_loader_1_03_pfn_t loader_table(void) {
    hsa_ven_amd_loader_1_03_pfn_t table;
    MUST(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof table, &table));
    return table;
}

hsa_queue_t *new_queue(hsa_agent_t agent) {
    hsa_queue_t *queue;
    MUST(hsa_queue_create(agent, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX,
                          &queue));
    return queue;
}

uint16_t packet_header(hsa_packet_type_t type) {
    return type | 1 << HSA_PACKET_HEADER_BARRIER |
           HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
           HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

hsa_kernel_dispatch_packet_t dispatch_packet(hsa_executable_t executable, hsa_agent_t agent,
                                             const char *kernel, void *out, const void *in,
                                             uint32_t value) {
    char name[64];
    snprintf(name, sizeof name, "%s.kd", kernel);
    hsa_executable_symbol_t symbol = find_symbol(executable, agent, name);
    uint64_t *arguments = memset(allocate_for_gpus(cpus->kernarg, 4096), 0, 4096);
    arguments[0] = (uint64_t)out;
    arguments[1] = (uint64_t)in;
    arguments[2] = value;
    return (hsa_kernel_dispatch_packet_t){
        .header = packet_header(HSA_PACKET_TYPE_KERNEL_DISPATCH),
        .setup = 1,
        .workgroup_size_x = 64,
        .workgroup_size_y = 1,
        .workgroup_size_z = 1,
        .grid_size_x = 64,
        .grid_size_y = 1,
        .grid_size_z = 1,
        .private_segment_size =
            symbol_number(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE),
        .group_segment_size =
            symbol_number(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE),
        .kernel_object = symbol_number(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT),
        .kernarg_address = arguments,
        .completion_signal = new_signal(1),
    };
}

void submit(hsa_queue_t *queue, const void *packet) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size)
        sched_yield();
    uint32_t *slot = (uint32_t *)queue->base_address + index % queue->size * 16, first;
    memcpy(&first, packet, 4);
    memcpy(slot + 1, (const char *)packet + 4, 60);
    __atomic_store_n(slot, first, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
}

bool run(hsa_queue_t *queue, hsa_kernel_dispatch_packet_t packet) {
    submit(queue, &packet);
    return reaches(packet.completion_signal, 0);
}

bool adds(hsa_queue_t *queue, const struct agent *agent, uint32_t *out, uint32_t *in) {
    static uint32_t addend;
    uint32_t words[64];
    for (uint32_t i = 0; i < 64; i++)
        words[i] = i * i;
    addend += 1000;
    MUST(hsa_memory_copy(in, words, sizeof words));
    if (!run(queue, dispatch_packet(load(agent, "basic"), agent->handle, "add", out, in, addend)))
        return false;
    MUST(hsa_memory_copy(words, out, sizeof words));
    for (uint32_t i = 0; i < 64; i++)
        if (words[i] != i * i + addend)
            return false;
    return true;
}

bool works(hsa_queue_t *queue, const struct agent *agent) {
    uint32_t *words = allocate_shared(4096);
    return adds(queue, agent, words, words + 64);
}

bool uses_scratch(hsa_queue_t *queue, const struct agent *agent, const char *name, uint32_t bytes) {
    uint32_t *out = allocate_shared(4096);
    hsa_kernel_dispatch_packet_t packet =
        dispatch_packet(load(agent, name), agent->handle, "spill", out, NULL, 37);
    REQUIRE(packet.private_segment_size > 0 && packet.private_segment_size <= bytes);
    packet.private_segment_size = bytes;
    packet.grid_size_x = 256;
    if (!run(queue, packet))
        return false;
    for (uint32_t i = 0; i < 256; i++)
        if (out[i] != i * 1000 + (i + 37) % 48)
            return false;
    return true;
}

bool copies(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size) {
    hsa_signal_t done = new_signal(1);
    return !hsa_amd_memory_async_copy(to, to_agent, from, from_agent, size, 0, NULL, done) &&
           reaches(done, 0);
}

const char *cu_mask_of(const hsa_queue_t *queue) {
    static char text[16 * 9];
    uint32_t words[16];
    memset(words, 0xa5, sizeof words);
    MUST(hsa_amd_queue_cu_get_mask(queue, 32 * COUNT(words), words));
    size_t count = COUNT(words);
    while (count > 1 && !words[count - 1])
        count--;
    char *end = text;
    for (size_t i = 0; i < count; i++)
        end += sprintf(end, i ? " %x" : "%x", words[i]);
    return text;
}
