#include "suite.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>

#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static _Atomic(typeof(&name)) next;                                                        \
        next ? next : (next = dlsym(RTLD_NEXT, #name));                                            \
    })
#define FROM_RUNTIME ((uintptr_t)__builtin_return_address(0) - code_start < code_size)

// The driver's doorbell page, where pages have 4 KiB (D1).
#define DOORBELL_BYTES 8192
#define DOORBELL_FLAG 8

static uintptr_t code_start, code_size;
static struct {
    atomic_long buffers, queues, events, descriptors, threads, mapped_bytes;
} held;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct faults plan;
static long calls, injected;
static char latest_line[1024];
static struct edit {
    const char *file, *key;
    long value;
} edits[4], *edits_end = edits;
static size_t page_size;
static int kfd = -1;

void (*_Atomic before_open)(const char *path);
atomic_long sleeps, unflushed_frees;
atomic_bool quiet;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void release_lock(void) { pthread_mutex_unlock(&lock); }

static int find_runtime(struct dl_phdr_info *library, size_t size, void *unused) {
    for (int i = 0; strstr(library->dlpi_name, "runtime64") && i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            code_start = library->dlpi_addr + segment->p_vaddr, code_size = segment->p_memsz;
    }
    return code_size != 0;
}

__attribute__((constructor)) static void start_spying(void) {
    CHECK(dl_iterate_phdr(find_runtime, NULL));
    pthread_atfork(take_lock, release_lock, release_lock);
}

struct usage usage(void) {
    return (struct usage){held.buffers,     held.queues,  held.events,
                          held.descriptors, held.threads, held.mapped_bytes};
}

void print_usage(const char *title, struct usage it) {
    printf("%s: %ld buffers, %ld queues, %ld events, %ld descriptors, %ld threads, %ld bytes mapped\n",
           title, it.buffers, it.queues, it.events, it.descriptors, it.threads, it.mapped_bytes);
}

void expect_at_most(struct usage most) {
    // A thread that has called back, or was told to end by itself, takes a moment to go.
    for (int looks = 0; looks < 2000; looks++, usleep(10000)) {
        struct usage now = usage();
        if (now.buffers <= most.buffers && now.queues <= most.queues && now.events <= most.events &&
            now.descriptors >= 0 &&
            now.descriptors <= most.descriptors && now.threads <= most.threads &&
            now.mapped_bytes <= most.mapped_bytes)
            return;
    }
    print_usage("allowed", most);
    print_usage("held", usage());
    exit(1);
}

long inject(struct faults faults) {
    take_lock();
    long count = injected;
    plan = faults, calls = injected = 0;
    release_lock();
    return count;
}

struct call {
    int request;
    const char *path;
    bool is_thread;
};

static bool is_planned(struct call call) {
    static unsigned seed = 1;
    if ((call.request && call.request == plan.request) || (call.is_thread && plan.threads))
        return true;
    for (size_t i = 0; call.path && i < COUNT(plan.paths) && plan.paths[i]; i++)
        if (strstr(call.path, plan.paths[i]))
            return true;
    switch (call.request) {
    case KFD_WAIT_EVENTS:
    case KFD_SET_EVENT:
    case KFD_DESTROY_QUEUE:
        return false;
    case KFD_UNMAP_MEMORY:
    case KFD_FREE_MEMORY:
    case KFD_DESTROY_EVENT:
    case DRM_GEM_CLOSE:
    case DRM_GEM_UNMAP:
        return ++calls == plan.nth;
    default:
        return ++calls == plan.nth || (plan.lasting && calls > plan.nth) ||
               (plan.one_in && rand_r(&seed) % plan.one_in == 0);
    }
}

// Sets errno if the call is to fail.
static bool fails(struct call call) {
    take_lock();
    bool failing = is_planned(call);
    if (failing)
        injected++, errno = plan.error;
    release_lock();
    return failing;
}

void pretend_page_size(size_t bytes) { page_size = bytes; }

static void expect_whole_pages(uint64_t address, uint64_t bytes) {
    // The kernel rounds a length of 1 up, and the runtime uses it for "one page".
    CHECK(!page_size || (address % page_size == 0 && (bytes == 1 || bytes % page_size == 0)));
}

long sysconf(int name) {
    return FROM_RUNTIME && name == _SC_PAGESIZE && page_size ? page_size : NEXT(sysconf)(name);
}

// How ALLOC_MEMORY's argument starts. SVM's starts with the first two fields.
struct allocation {
    uint64_t address, bytes, handle, offset;
    uint32_t gpu, flags;
};

// A render node gives a buffer one handle, however often it is imported.
static void note_handle(int fd, uint32_t handle, bool is_open) {
    static atomic_bool are_open[256][256];
    CHECK(fd < 256 && handle < 256);
    held.buffers += is_open - atomic_exchange(&are_open[fd][handle], is_open);
}

// By the descriptor of the GPU's render node.
static struct {
    _Atomic uint32_t gpu;
    // The ioctl that the flush needs next, or 0.
    atomic_int awaited;
} tlbs[256];

int unflushed_gpus(void) {
    int count = 0;
    for (size_t fd = 0; fd < COUNT(tlbs); fd++)
        count += tlbs[fd].awaited != 0;
    return count;
}

static void note_flushing(int fd, int request, const void *argument) {
    const uint32_t *words = argument;
    if (request == KFD_ACQUIRE_VM && words[0] < COUNT(tlbs)) {
        tlbs[words[0]].gpu = words[1];
    } else if (request == DRM_GEM_VA || request == DRM_GEM_UNMAP) {
        CHECK(fd < COUNT(tlbs));
        tlbs[fd].awaited = KFD_UNMAP_MEMORY;
    } else if (request == KFD_FREE_MEMORY) {
        unflushed_frees += unflushed_gpus() != 0;
    } else if (request == KFD_UNMAP_MEMORY || request == KFD_MAP_MEMORY) {
        const struct {
            uint64_t handle;
            const uint32_t *gpus;
            uint32_t count;
        } *call = argument;
        for (size_t render = 0; render < COUNT(tlbs); render++)
            for (uint32_t i = 0; tlbs[render].awaited == request && i < call->count; i++)
                if (tlbs[render].gpu == call->gpus[i])
                    tlbs[render].awaited = request == KFD_UNMAP_MEMORY ? KFD_MAP_MEMORY : 0;
    }
}

int ioctl(int fd, unsigned long code, ...) {
    va_list rest;
    va_start(rest, code);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (!FROM_RUNTIME)
        return NEXT(ioctl)(fd, code, argument);
    int request = _IOC_TYPE(code) == 'K' ? _IOC_NR(code) : 0x100 + _IOC_NR(code);
    uint32_t *words = argument;
    request = request == DRM_GEM_VA && words[2] == 2 ? DRM_GEM_UNMAP : request;
    if (fails((struct call){.request = request}))
        return -1;
    sleeps += request == KFD_WAIT_EVENTS;
    struct allocation *range = argument;
    if (request == KFD_ALLOC_MEMORY) {
        expect_whole_pages(range->address | range->offset, range->bytes);
        if (page_size && range->flags & DOORBELL_FLAG)
            range->bytes = DOORBELL_BYTES;
    } else if (request == KFD_SVM) {
        expect_whole_pages(range->address, range->bytes);
    }
    int result = NEXT(ioctl)(fd, code, argument);
    if (!result) {
        note_flushing(fd, request, argument);
        held.buffers += (request == KFD_ALLOC_MEMORY || request == KFD_IMPORT_DMABUF) -
                        (request == KFD_FREE_MEMORY);
        held.descriptors += request == KFD_EXPORT_DMABUF;
        if (request == DRM_PRIME_IMPORT || request == DRM_GEM_CLOSE)
            note_handle(fd, words[0], request == DRM_PRIME_IMPORT);
        held.queues += (request == KFD_CREATE_QUEUE) - (request == KFD_DESTROY_QUEUE);
        held.events += (request == KFD_CREATE_EVENT) - (request == KFD_DESTROY_EVENT);
    }
    return result;
}

// A kernel with larger pages would align a new mapping to them.
static void *map_aligned(size_t bytes, int protection, int flags) {
    bytes = (bytes + page_size - 1) / page_size * page_size;
    char *start = NEXT(mmap)(NULL, bytes + page_size, protection, flags, -1, 0);
    if (start == MAP_FAILED)
        return start;
    size_t skipped = page_size - (uintptr_t)start % page_size;
    munmap(start, skipped);
    munmap(start + skipped + bytes, page_size - skipped);
    return start + skipped;
}

void *mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset) {
    if (!FROM_RUNTIME)
        return NEXT(mmap)(address, bytes, protection, flags, fd, offset);
    if (fails((struct call){0}))
        return MAP_FAILED;
    expect_whole_pages((uintptr_t)address, bytes);
    if (flags & MAP_FIXED) {
        bytes = page_size && fd == kfd ? DOORBELL_BYTES : bytes;
        return NEXT(mmap)(address, bytes, protection, flags, fd, offset);
    }
    address = page_size ? map_aligned(bytes, protection, flags)
                        : NEXT(mmap)(address, bytes, protection, flags, fd, offset);
    held.mapped_bytes += address == MAP_FAILED ? 0 : bytes;
    return address;
}

int munmap(void *address, size_t bytes) {
    if (FROM_RUNTIME) {
        expect_whole_pages((uintptr_t)address, bytes);
        held.mapped_bytes -= bytes;
    }
    return NEXT(munmap)(address, bytes);
}

int madvise(void *address, size_t bytes, int advice) {
    if (FROM_RUNTIME) {
        expect_whole_pages((uintptr_t)address, bytes);
        if (fails((struct call){0}))
            return -1;
    }
    return NEXT(madvise)(address, bytes, advice);
}

void edit_property(const char *file, const char *key, long value) {
    *edits_end++ = (struct edit){file, key, value};
}

// Swaps a properties file for an edited copy.
static int edited(int fd, struct edit edit) {
    FILE *original = fdopen(fd, "r");
    int copy = memfd_create("edited", MFD_CLOEXEC);
    for (char key[64], value[64]; fscanf(original, "%63s %63s", key, value) == 2;)
        strcmp(key, edit.key) ? dprintf(copy, "%s %s\n", key, value)
                              : dprintf(copy, "%s %ld\n", key, edit.value);
    fclose(original);
    lseek(copy, 0, SEEK_SET);
    return copy;
}

static int open_for_runtime(const char *path, int flags, int (*next)(const char *, int, ...)) {
    if (before_open)
        before_open(path);
    int fd = fails((struct call){.path = path}) ? -1 : next(path, flags, 0600);
    if (fd < 0)
        return fd;
    held.descriptors++;
    if (!strcmp(path, "/dev/kfd"))
        kfd = fd;
    for (struct edit *edit = edits; edit < edits_end; edit++)
        fd = strstr(path, edit->file) ? edited(fd, *edit) : fd;
    return fd;
}

// No caller here creates files for others, so the mode is always the owner's.
int open(const char *path, int flags, ...) {
    return FROM_RUNTIME ? open_for_runtime(path, flags, NEXT(open)) : NEXT(open)(path, flags, 0600);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

DIR *opendir(const char *path) {
    return FROM_RUNTIME && fails((struct call){.path = path}) ? NULL : NEXT(opendir)(path);
}

int memfd_create(const char *name, unsigned flags) {
    int fd = NEXT(memfd_create)(name, flags);
    held.descriptors += FROM_RUNTIME && fd >= 0;
    return fd;
}

int socket(int family, int type, int protocol) {
    int fd = FROM_RUNTIME && fails((struct call){0}) ? -1 : NEXT(socket)(family, type, protocol);
    held.descriptors += FROM_RUNTIME && fd >= 0;
    return fd;
}

int socketpair(int family, int type, int protocol, int ends[2]) {
    int result = NEXT(socketpair)(family, type, protocol, ends);
    held.descriptors += FROM_RUNTIME && !result ? 2 : 0;
    return result;
}

int accept4(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags) {
    int fd = NEXT(accept4)(listener, address, size, flags);
    held.descriptors += FROM_RUNTIME && fd >= 0;
    return fd;
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    ssize_t bytes = NEXT(recvmsg)(fd, message, flags);
    held.descriptors += FROM_RUNTIME && bytes > 0 && message->msg_controllen;
    return bytes;
}

int close(int fd) {
    held.descriptors -= FROM_RUNTIME;
    return NEXT(close)(fd);
}

struct start {
    void *(*routine)(void *), *data;
};

static void *run_counted(void *data) {
    struct start start = *(struct start *)data;
    free(data);
    void *result = start.routine(start.data);
    held.threads--;
    return result;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *options, void *(*routine)(void *),
                   void *data) {
    if (!FROM_RUNTIME)
        return NEXT(pthread_create)(thread, options, routine, data);
    if (fails((struct call){.is_thread = true}))
        return EAGAIN;
    struct start *start = malloc(sizeof *start);
    *start = (struct start){routine, data};
    held.threads++;
    CHECK(!NEXT(pthread_create)(thread, options, run_counted, start));
    return 0;
}

int nanosleep(const struct timespec *time, struct timespec *left) {
    sleeps += FROM_RUNTIME;
    return NEXT(nanosleep)(time, left);
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
    sleeps += FROM_RUNTIME;
    return NEXT(clock_nanosleep)(clock, flags, time, left);
}

ssize_t write(int fd, const void *bytes, size_t count) {
    if (FROM_RUNTIME && fd == STDERR_FILENO) {
        take_lock();
        snprintf(latest_line, sizeof latest_line, "%.*s", (int)count, (const char *)bytes);
        release_lock();
        if (quiet)
            return count;
    }
    return NEXT(write)(fd, bytes, count);
}

bool said(const char *text) {
    take_lock();
    bool found = strstr(latest_line, text);
    latest_line[0] = 0;
    release_lock();
    return found;
}
