// Linear copies and fills, between every kind of memory.
#include "suite.h"

enum { ROOM = 24000 };

struct place {
    char label[48];
    unsigned char *memory;
    hsa_agent_t agent;
    // Locked memory may have another address for the CPU.
    unsigned char *host_address;
};

static struct place places[3 + COUNT(gpus)];

// Lists host memory of both grains and each GPU's own, and returns how many that makes.
static size_t find_places(void) {
    size_t count = 0;
    places[count++] = (struct place){"fine", allocate_for_gpus(cpus->fine, ROOM), cpu};
    places[count++] = (struct place){"coarse", allocate_for_gpus(cpus->coarse, ROOM), cpu};
    EACH_GPU(each) {
        places[count] = (struct place){"", allocate(each->coarse, ROOM), each->handle};
        strcpy(places[count++].label, each->label);
    }
    return count;
}

typedef bool copy_t(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent,
                    size_t size);

// Copies from the first half of one place to the second half of another, and checks every byte.
static bool moves(copy_t *copy, struct place *to, struct place *from, size_t skew, size_t size) {
    static unsigned char source[ROOM / 2], expected[ROOM / 2], found[ROOM / 2];
    static unsigned seed;
    unsigned char *target = to->memory + ROOM / 2;
    unsigned char *target_on_host = (to->host_address ?: to->memory) + ROOM / 2;
    fill_pattern(source, sizeof source, ++seed);
    fill_pattern(expected, sizeof expected, ++seed);
    MUST(hsa_memory_copy(from->host_address ?: from->memory, source, sizeof source));
    MUST(hsa_memory_copy(target_on_host, expected, sizeof expected));
    if (!copy(target + 3 * skew, to->agent, from->memory + skew, from->agent, size))
        return false;
    memcpy(expected + 3 * skew, source + skew, size);
    MUST(hsa_memory_copy(found, target_on_host, sizeof found));
    return !memcmp(found, expected, sizeof found);
}

static void moves_all_sizes(copy_t *copy, struct place *to, struct place *from) {
    scope("%s to %s", from->label, to->label);
    CHECK(moves(copy, to, from, 1, 1));
    CHECK(moves(copy, to, from, 1, 4099));
    CHECK(moves(copy, to, from, 0, 8192));
}

static bool copies_now(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent,
                       size_t size) {
    return hsa_memory_copy(to, from, size) == HSA_STATUS_SUCCESS;
}

CASE(blocking) {
    size_t count = find_places();
    places[count++] = (struct place){"pageable", malloc(ROOM), cpu};
    for (size_t from = 0; from < count; from++)
        for (size_t to = 0; to < count; to++)
            moves_all_sizes(copies_now, &places[to], &places[from]);
}

// Whether an asynchronous copy is allowed. It needs both agents to have access to both buffers.
static bool share(struct place *to, struct place *from) {
    if (to->agent.handle == cpu.handle || from->agent.handle == cpu.handle || to == from)
        return true;
    hsa_agent_t both[] = {to->agent, from->agent};
    return pool_access(from->agent, gpus[to - places - 2].coarse) &&
           !hsa_amd_agents_allow_access(2, both, NULL, to->memory) &&
           !hsa_amd_agents_allow_access(2, both, NULL, from->memory);
}

CASE(asynchronous) {
    size_t count = find_places();
    for (size_t from = 0; from < count; from++)
        for (size_t to = 0; to < count; to++)
            if (share(&places[to], &places[from]))
                moves_all_sizes(copies, &places[to], &places[from]);
}

CASE(locked) {
    find_places();
    void *host = calloc(1, ROOM);
    struct place locked = {"locked", NULL, cpu, host};
    MUST(hsa_amd_memory_lock(host, ROOM, NULL, 0, (void **)&locked.memory));
    moves_all_sizes(copies, &locked, &places[2]);
    moves_all_sizes(copies, &places[2], &locked);
    OK(hsa_amd_memory_unlock(host));
}

// More than one packet holds on some chips (B4).
CASE(large) {
    size_t size = (9 << 20) + 5;
    void *host = allocate_shared(size), *device = allocate(gpus->coarse, size);
    void *pageable = malloc(size);
    fill_pattern(host, size, 1);
    CHECK(copies(device, gpu, host, cpu, size));
    OK(hsa_memory_copy(pageable, device, size));
    CHECK(has_pattern(pageable, size, 1));
}

CASE(dependencies) {
    size_t count = find_places();
    // Host to GPU, inside the GPU, GPU to host, and inside the host: each waits for the one before.
    struct place route[] = {places[0], places[2], places[2], places[1], places[0]};
    hsa_signal_t gates[7], done[COUNT(route)];
    REQUIRE(count > 2);
    for (size_t i = 0; i < COUNT(gates); i++)
        gates[i] = new_signal(i == 0 ? 1L << 32 : 1);
    for (size_t i = 1; i < COUNT(route); i++) {
        struct place *to = &route[i], *from = &route[i - 1];
        to->memory += i * 4096;
        done[i] = new_signal(1);
        OK(hsa_amd_memory_async_copy(to->memory, to->agent, from->memory, from->agent, 4000,
                                     i == 1 ? COUNT(gates) : 1, i == 1 ? gates : &done[i - 1],
                                     done[i]));
    }
    fill_pattern(route[0].memory, 4000, 1);
    for (size_t i = 1; i < COUNT(gates); i++)
        hsa_signal_store_screlease(gates[i], 0);
    // The gate that is left has only its high half set.
    CHECK(stays_at(done[1], 1) && stays_at(done[4], 1));
    hsa_signal_store_screlease(gates[0], 0);
    CHECK(reaches(done[4], 0) && has_pattern(route[4].memory, 4000, 1));
}

CASE(shared_signal) {
    find_places();
    hsa_signal_t done = new_signal(5);
    hsa_amd_memory_pool_link_info_t link = {0};
    MUST(hsa_amd_agent_memory_pool_get_info(gpu, cpus->fine,
                                            HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, &link));
    for (int left = 4; left >= 2; left--) {
        OK(hsa_amd_memory_async_copy(places[2].memory, gpu, places[0].memory, cpu, 64, 0, 0, done));
        // Without atomics, a copy engine can only store a value that was fixed beforehand (B8).
        REQUIRE(link.atomic_support_64bit || reaches(done, left));
    }
    CHECK(reaches(done, 2) && stays_at(done, 2));
    OK(hsa_amd_memory_async_copy(places[2].memory, gpu, places[0].memory, cpu, 0, 0, 0, done));
    SHOW(stays_at(done, 2));
}

static hsa_amd_sdma_engine_id_t engine;

static bool copies_on_engine(void *to, hsa_agent_t to_agent, const void *from,
                             hsa_agent_t from_agent, size_t size) {
    hsa_signal_t done = new_signal(1);
    return !hsa_amd_memory_async_copy_on_engine(to, to_agent, from, from_agent, size, 0, NULL, done,
                                                engine, true) &&
           reaches(done, 0);
}

CASE(engines) {
    find_places();
    struct place *host = &places[0], *device = &places[2];
    struct place *pairs[][2] = {{device, host}, {host, device}};
    for (size_t i = 0; i < COUNT(pairs); i++) {
        struct place *to = pairs[i][0], *from = pairs[i][1];
        uint32_t available = 0, preferred = 0;
        scope("%s to %s", from->label, to->label);
        OK(hsa_amd_memory_copy_engine_status(to->agent, from->agent, &available));
        SHOW(available);
        CHECK(!hsa_amd_memory_get_preferred_copy_engine(to->agent, from->agent, &preferred) &&
              !(preferred & ~available));
        for (engine = HSA_AMD_SDMA_ENGINE_0; engine <= available; engine <<= 1)
            if (engine & available)
                CHECK(moves(copies_on_engine, to, from, 1, 4099));
    }
}

CASE(fills) {
    static uint32_t expected[ROOM / 4], found[ROOM / 4];
    size_t count = find_places();
    for (struct place *place = places; place < places + count; place++) {
        scope("%s", place->label);
        fill_pattern(expected, ROOM, 1);
        MUST(hsa_memory_copy(place->memory, expected, ROOM));
        OK(hsa_amd_memory_fill(place->memory + 4, 0x11223344, 1));
        OK(hsa_amd_memory_fill(place->memory + 12, 0xa1b2c3d4, 5001));
        OK(hsa_amd_memory_fill(place->memory, 1, 0));
        expected[1] = 0x11223344;
        for (size_t i = 3; i < 5004; i++)
            expected[i] = 0xa1b2c3d4;
        MUST(hsa_memory_copy(found, place->memory, ROOM));
        CHECK(!memcmp(found, expected, ROOM));
        FAILS(INVALID_ARGUMENT, hsa_amd_memory_fill(place->memory + 2, 0, 1));
    }
    scope("bad");
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_fill(NULL, 0, 1));
    FAILS(INVALID_ALLOCATION, hsa_amd_memory_fill(found, 0, 1));
    FAILS(INVALID_ALLOCATION, hsa_amd_memory_fill(places[2].memory, 0, 1 << 28));
}

CASE(bad_arguments) {
    void *host = allocate_shared(4096), *device = allocate(gpus->coarse, 4096);
    hsa_signal_t done = new_signal(1), none = {0}, bogus = BOGUS(hsa_signal_t);
    hsa_agent_t nobody = {0};
    uint32_t mask;
    FAILS(INVALID_ARGUMENT, hsa_memory_copy(NULL, host, 8));
    FAILS(INVALID_ARGUMENT, hsa_memory_copy(host, NULL, 8));
    OK(hsa_memory_copy(host, device, 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_copy(NULL, gpu, host, cpu, 8, 0, NULL, done));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_copy(device, gpu, NULL, cpu, 8, 0, NULL, done));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_copy(device, gpu, host, cpu, 8, 1, NULL, done));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_copy(device, gpu, host, cpu, 8, 0, NULL, none));
    FAILS(INVALID_SIGNAL, hsa_amd_memory_async_copy(device, gpu, host, cpu, 8, 0, NULL, bogus));
    FAILS(INVALID_SIGNAL, hsa_amd_memory_async_copy(device, gpu, host, cpu, 8, 1, &bogus, done));
    FAILS(INVALID_AGENT, hsa_amd_memory_async_copy(device, nobody, host, cpu, 8, 0, NULL, done));
    FAILS(INVALID_AGENT, hsa_amd_memory_async_copy(device, gpu, host, nobody, 8, 0, NULL, done));
    REFUSED(hsa_amd_memory_async_copy_on_engine(device, gpu, host, cpu, 8, 0, 0, done, 3, true));
    REFUSED(hsa_amd_memory_async_copy_on_engine(device, gpu, host, cpu, 8, 0, 0, done, 1 << 20, 1));
    FAILS(INVALID_AGENT, hsa_amd_memory_copy_engine_status(nobody, gpu, &mask));
    REFUSED(hsa_amd_memory_copy_engine_status(cpu, cpu, &mask));
    OBSERVE(hsa_amd_memory_copy_engine_status(gpu, gpu, &mask));
    REFUSED(hsa_amd_memory_copy_engine_status(gpu, cpu, NULL));
    CHECK(stays_at(done, 1));
}
