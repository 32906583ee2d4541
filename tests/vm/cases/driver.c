#include "driver.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

// From Linux's kfd_ioctl.h and amdgpu_drm.h, of which a host may have an old version or none.
#define KFD_SMI_EVENTS _IOWR('K', 0x1f, uint32_t[2])
enum { MIGRATE_START = 5, PAGE_FAULT_START = 7, QUEUE_EVICTION = 9 };
#define GEM_CREATE _IOWR('d', 0x40, uint64_t[4])
#define GEM_CLOSE _IOW('d', 0x09, uint64_t)
enum { DOMAIN_VRAM = 4 };

static FILE *stream;
static struct driver_events totals;
static int rival;

void watch_driver(void) {
    char path[128];
    uint32_t request[2];
    snprintf(path, sizeof path, "/sys/class/kfd/kfd/topology/nodes/%u/gpu_id",
             agent_number(gpu, HSA_AMD_AGENT_INFO_DRIVER_NODE_ID));
    FILE *id = fopen(path, "r");
    REQUIRE(id && fscanf(id, "%u", &request[0]) == 1 && !fclose(id));
    REQUIRE(!ioctl(open("/dev/kfd", O_RDWR | O_CLOEXEC), KFD_SMI_EVENTS, request));
    uint64_t wanted = (1 << MIGRATE_START | 1 << PAGE_FAULT_START | 1 << QUEUE_EVICTION) >> 1;
    REQUIRE(write(request[1], &wanted, sizeof wanted) == sizeof wanted);
    stream = fdopen(request[1], "r");
}

struct driver_events driver_events(void) {
    // Reading never blocks: it fails when there is nothing.
    clearerr(stream);
    for (char line[256]; fgets(line, sizeof line, stream);) {
        unsigned kind, from;
        REQUIRE(sscanf(line, "%x", &kind) == 1);
        totals.stops += kind == QUEUE_EVICTION;
        totals.page_faults += kind == PAGE_FAULT_START;
        if (kind == MIGRATE_START) {
            REQUIRE(sscanf(line, "%*x %*d %*d @%*x(%*x) %x->", &from) == 1);
            ++*(from ? &totals.migrations_to_host : &totals.migrations_to_vram);
        }
    }
    return totals;
}

void await_queue(hsa_queue_t *queue) {
    hsa_barrier_and_packet_t packet = {.header = packet_header(HSA_PACKET_TYPE_BARRIER_AND),
                                       .completion_signal = new_signal(1)};
    submit(queue, &packet);
    REQUIRE(reaches(packet.completion_signal, 0));
    MUST(hsa_signal_destroy(packet.completion_signal));
}

void write_setting(const char *path, const char *value) {
    int file = open(path, O_WRONLY);
    REQUIRE(write(file, value, strlen(value)) > 0 && !close(file));
}

void *ordinary_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memset(memory, 1, size);
}

// It is another process, since the driver never evicts a process for its own sake.
void start_rival(void) {
    int ends[2];
    REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    rival = ends[0];
    if (fork()) {
        close(ends[1]);
        return;
    }
    close(rival);
    int render = open("/dev/dri/renderD128", O_RDWR);
    for (uint64_t size; read(ends[1], &size, sizeof size) > 0;) {
        uint64_t request[4] = {size, 4096, DOMAIN_VRAM};
        bool done = !ioctl(render, GEM_CREATE, request) && !ioctl(render, GEM_CLOSE, request);
        send(ends[1], &done, sizeof done, 0);
    }
    _exit(0);
}

void crowd_vram(void) {
    bool done;
    size_t size;
    MUST(hsa_amd_memory_pool_get_info(gpus->coarse, HSA_AMD_MEMORY_POOL_INFO_SIZE, &size));
    size -= CROWDED_OUT - 8 * MIB;
    REQUIRE(write(rival, &size, sizeof size) > 0 && read(rival, &done, sizeof done) > 0 && done);
}
