// Stands between the runtime and libc, to count what the runtime holds and to make its calls fail.
// Calls from the software GPU and from the cases pass untouched.
#pragma once

// The numbers of the driver's ioctls that matter here.
enum {
    KFD_CREATE_QUEUE = 0x02,
    KFD_DESTROY_QUEUE = 0x03,
    KFD_CREATE_EVENT = 0x08,
    KFD_DESTROY_EVENT = 0x09,
    KFD_SET_EVENT = 0x0a,
    KFD_WAIT_EVENTS = 0x0c,
    KFD_ACQUIRE_VM = 0x15,
    KFD_ALLOC_MEMORY = 0x16,
    KFD_FREE_MEMORY = 0x17,
    KFD_MAP_MEMORY = 0x18,
    KFD_UNMAP_MEMORY = 0x19,
    KFD_IMPORT_DMABUF = 0x1d,
    KFD_SVM = 0x20,
    KFD_EXPORT_DMABUF = 0x24,
    // A render node's, with 0x100 added.
    DRM_GEM_CLOSE = 0x109,
    DRM_PRIME_IMPORT = 0x12e,
    DRM_GEM_VA = 0x148,
    // GEM_VA when it unmaps.
    DRM_GEM_UNMAP = 0x248,
};

struct usage {
    long buffers, queues, events, descriptors, threads, mapped_bytes;
};
struct usage usage(void);
void print_usage(const char *title, struct usage);
// Fails if the runtime goes on holding more than `most` of anything.
void expect_at_most(struct usage most);

// The calls that can be made to fail are open, opendir, socket, mmap, madvise, pthread_create and
// every ioctl but those that sleep and wake, whose number depends on timing. DESTROY_QUEUE fails only
// by `request`, since memory must then be kept (Q11).
struct faults {
    int error;
    // The call with this number fails, counted from 1.
    long nth;
    // So does every later one that gives nothing back, as when something has run out.
    bool lasting;
    // One in this many of the calls that give nothing back fails.
    unsigned one_in;
    // Every ioctl with this number fails.
    int request;
    bool threads;
    // Opening any path that holds one of these fails.
    const char *paths[4];
};
// Replaces the plan, and returns how many calls the last one failed.
long inject(struct faults);
#define NO_FAULTS ((struct faults){0})

// Files whose path holds `file` are read with this number after `key`. Edits add up.
void edit_property(const char *file, const char *key, long value);
// Runs before each open.
extern void (*_Atomic before_open)(const char *path);

// Tells the runtime that pages have this size, and checks that it hands the kernel only whole ones.
void pretend_page_size(size_t bytes);

// How many GPUs have had a GEM_VA, and no buffer unmapped and mapped by KFD since (I3).
int unflushed_gpus(void);
// How many buffers were freed while there was such a GPU.
extern atomic_long unflushed_frees;

// How many times a thread of the runtime has gone to sleep.
extern atomic_long sleeps;

// Whether the runtime's latest line holds `text`. The line is then forgotten.
bool said(const char *text);
// Keeps the runtime's lines out of the output.
extern atomic_bool quiet;
