// Copies of two- and three-dimensional ranges.
#include "suite.h"

enum { ROOM = 65536 };

static bool moves(unsigned char *to, unsigned char *from, hsa_amd_copy_direction_t direction,
                  hsa_dim3_t to_offset, hsa_dim3_t from_offset, hsa_dim3_t range) {
    static unsigned char source[ROOM], expected[ROOM], found[ROOM];
    static unsigned seed;
    hsa_pitched_ptr_t target = {to, 128, 128 * 40}, origin = {from, 100, 100 * 30};
    hsa_signal_t gate = new_signal(1), done = new_signal(1);
    fill_pattern(source, ROOM, ++seed);
    fill_pattern(expected, ROOM, ++seed);
    MUST(hsa_memory_copy(from, source, ROOM));
    MUST(hsa_memory_copy(to, expected, ROOM));
    if (hsa_amd_memory_async_copy_rect(&target, &to_offset, &origin, &from_offset, &range, gpu,
                                       direction, 1, &gate, done))
        return false;
    bool waited = hsa_signal_load_relaxed(done) == 1;
    hsa_signal_store_screlease(gate, 0);
    for (size_t z = 0; z < range.z; z++)
        for (size_t y = 0; y < range.y; y++)
            memcpy(expected + (to_offset.z + z) * target.slice + (to_offset.y + y) * target.pitch +
                       to_offset.x,
                   source + (from_offset.z + z) * origin.slice +
                       (from_offset.y + y) * origin.pitch + from_offset.x,
                   range.x);
    return waited && reaches(done, 0) && !hsa_memory_copy(found, to, ROOM) &&
           !memcmp(found, expected, ROOM);
}

CASE(directions) {
    unsigned char *host = allocate_shared(ROOM), *device = allocate(gpus->coarse, ROOM),
                  *other = allocate(gpus->coarse, ROOM);
    const struct {
        const char *name;
        unsigned char *to, *from;
        hsa_amd_copy_direction_t direction;
    } routes[] = {
        {"to the GPU", device, host, hsaHostToDevice},
        {"to the host", host, device, hsaDeviceToHost},
        {"inside the GPU", other, device, hsaDeviceToDevice},
    };
    hsa_dim3_t zero = {0}, odd = {5, 3, 1}, even = {16, 2, 2};
    hsa_dim3_t row = {100, 1, 1}, plane = {64, 20, 1}, block = {37, 11, 5};
    for (size_t i = 0; i < COUNT(routes); i++) {
        unsigned char *to = routes[i].to, *from = routes[i].from;
        hsa_amd_copy_direction_t direction = routes[i].direction;
        scope("%s", routes[i].name);
        CHECK(moves(to, from, direction, zero, zero, row));
        CHECK(moves(to, from, direction, even, zero, plane));
        CHECK(moves(to, from, direction, odd, even, block));
    }
}

CASE(bad_arguments) {
    char *device = allocate(gpus->coarse, ROOM);
    hsa_pitched_ptr_t good = {device, 64, 4096}, host = {allocate_shared(ROOM), 64, 4096};
    hsa_pitched_ptr_t odd_base = {device + 1, 64, 4096}, odd_pitch = {device, 63, 4096};
    hsa_dim3_t zero = {0}, range = {8, 2, 2}, too_wide = {68, 2, 1}, too_high = {8, 65, 2};
    hsa_signal_t done = new_signal(1);
#define COPY(to, range, agent, direction)                                                          \
    hsa_amd_memory_async_copy_rect(to, &zero, &host, &zero, range, agent, direction, 0, NULL, done)
    FAILS(INVALID_ARGUMENT, COPY(NULL, &range, gpu, hsaHostToDevice));
    FAILS(INVALID_ARGUMENT, COPY(&good, NULL, gpu, hsaHostToDevice));
    FAILS(INVALID_ARGUMENT, COPY(&good, &range, gpu, hsaHostToHost));
    FAILS(INVALID_ARGUMENT, COPY(&good, &too_wide, gpu, hsaHostToDevice));
    FAILS(INVALID_ARGUMENT, COPY(&good, &too_high, gpu, hsaHostToDevice));
    FAILS(INVALID_AGENT, COPY(&good, &range, cpu, hsaHostToDevice));
    FAILS(INVALID_AGENT, COPY(&good, &range, NONE(hsa_agent_t), hsaHostToDevice));
    CHECK(stays_at(done, 1));
    if (OBSERVE(COPY(&odd_base, &range, gpu, hsaHostToDevice)))
        REQUIRE(reaches(done, 0));
    done = new_signal(1);
    if (OBSERVE(COPY(&odd_pitch, &range, gpu, hsaHostToDevice)))
        REQUIRE(reaches(done, 0));
    done = new_signal(1);
    OK(COPY(&good, &zero, gpu, hsaHostToDevice));
    SHOW(stays_at(done, 1));
}
