// Uses the driver through libc as AMD's libraries do. The argument names a scenario.
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#define TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology"
#define FAILS(call, code) assert((errno = 0, call) && errno == code)

static int ask_version(int kfd) {
  uint32_t version[2] = {0};
  return ioctl(kfd, _IOR('K', 1, version), version) == 0 ? (int)version[0] : -1;
}

static uint32_t first_gpu(void) {
  uint32_t id;
  FILE *file = fopen(TOPOLOGY "/nodes/1/gpu_id", "re");
  assert(fscanf(file, "%u", &id) == 1 && fclose(file) == 0);
  return id;
}

// Opens the driver and binds this process to the first GPU.
static int bind_gpu(void) {
  int kfd = open("/dev/kfd", O_RDWR);
  uint32_t acquire[2] = {open("/dev/dri/renderD128", O_RDWR), first_gpu()};
  assert(ioctl(kfd, _IOW('K', 0x15, acquire), acquire) == 0);
  return kfd;
}

static void *map_page(void *hint) {
  return mmap(hint, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

// Makes a page of the process into a buffer, and returns its handle, or -1.
static int64_t share_page(int kfd, void *page) {
  const uint32_t userptr = 1 << 2, writable_and_coherent = 1u << 31 | 1 << 30 | 1 << 26;
  struct {
    void *address;
    int64_t size, handle;
    void *host;
    uint32_t gpu, flags;
  } buffer = {page, 4096, 0, page, first_gpu(), userptr | writable_and_coherent};
  return ioctl(kfd, _IOWR('K', 0x16, buffer), &buffer) == 0 ? buffer.handle : -1;
}

static void *(*map_device)(void *, size_t, int, int, int, off_t) = mmap;

// Starts the first GPU's threads by making an SDMA queue, and rings it for one packet.
static void submit(int kfd, uint32_t packet) {
  uint32_t gpu = first_gpu();
  uint64_t *page[3];
  for (int i = 0; i < 3; i++) {
    page[i] = map_page(NULL);
    struct {
      uint64_t handle;
      uint32_t *gpus, count, done;
    } map = {share_page(kfd, page[i]), &gpu, 1, 0};
    assert(ioctl(kfd, _IOWR('K', 0x18, map), &map) == 0);
  }
  struct {
    uint64_t *ring, *write, *read, doorbell;
    uint32_t size, gpu, type, percentage, priority, id, rest[8];
  } queue = {page[0], page[1], page[2], 0, 4096, gpu, 1, 100, 7};
  assert(ioctl(kfd, _IOWR('K', 2, queue), &queue) == 0);
  uint64_t *doorbells = map_device(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, kfd, queue.doorbell & ~8191ull);
  assert(doorbells != MAP_FAILED);
  *queue.ring = packet;
  *queue.write = 8;
  __atomic_store_n(&doorbells[(queue.doorbell & 8191) / 8], 8, __ATOMIC_SEQ_CST);
  while (__atomic_load_n(queue.read, __ATOMIC_ACQUIRE) != 8) usleep(1000);
}

static int count_entries(DIR *folder) {
  int count = 0;
  while (readdir(folder)) count++;
  return count;
}

static void files(void) {
  struct stat status;
  assert(stat(TOPOLOGY "//nodes/./1/", &status) == 0 && S_ISDIR(status.st_mode));
  assert(access(TOPOLOGY "/generation_id", R_OK) == 0);
  FAILS(access(TOPOLOGY "/generation_id", W_OK) < 0, EACCES);
  FAILS(fopen(TOPOLOGY "/generation_id", "w") == NULL, EACCES);
  FAILS(open(TOPOLOGY "/nodes/3/gpu_id", O_RDONLY) < 0, ENOENT);
  FAILS(open("/dev/dri/renderD130", O_RDWR) < 0, ENOENT);
  FAILS(open("/dev/kfd0", O_RDWR) < 0, ENOENT);
  FAILS(opendir("/dev/kfd") == NULL, ENOTDIR);

  DIR *nodes = opendir(TOPOLOGY "/nodes"), *renders = opendir("/dev/dri"), *real = opendir("/");
  int in_root = count_entries(real);
  assert(count_entries(renders) == 2 + 2 && count_entries(nodes) == 2 + 3);
  rewinddir(nodes);
  assert(readdir(nodes)->d_type == DT_DIR && count_entries(nodes) == 4);
  // The next real stream is likely to get a closed listing's address.
  assert(closedir(nodes) == 0 && count_entries(opendir("/")) == in_root);
}

static int same_file(struct stat *a, struct stat *b) { return a->st_dev == b->st_dev && a->st_ino == b->st_ino; }

static void relative(void) {
  struct stat by_path, found;
  char byte;
  int nodes = open(TOPOLOGY "/nodes", O_RDONLY | O_DIRECTORY), gpu = openat(nodes, "1", O_RDONLY | O_CLOEXEC);
  assert(fcntl(nodes, F_GETFD) == 0 && fcntl(gpu, F_GETFD) == FD_CLOEXEC);
  assert(stat(TOPOLOGY "/nodes", &by_path) == 0 && fstat(dup(nodes), &found) == 0);
  assert(S_ISDIR(found.st_mode) && same_file(&by_path, &found));
  assert(fstatat(gpu, "..", &found, 0) == 0 && same_file(&by_path, &found));
  assert(read(openat(gpu, "../0/gpu_id", O_RDONLY), &byte, 1) == 1 && byte == '0');
  assert(faccessat(gpu, "gpu_id", R_OK, 0) == 0 && read(gpu, &byte, 1) < 0);
  FAILS(faccessat(gpu, "gpu_id", W_OK, 0) < 0, EACCES);
  FAILS(readlinkat(gpu, "gpu_id", &byte, 1) < 0, EINVAL);
  FAILS(openat(gpu, "absent", O_RDONLY) < 0, ENOENT);
  FAILS(open(TOPOLOGY, O_RDWR) < 0, EISDIR);
  // A path may leave the tree, or have nothing to do with it.
  assert(stat("/dev/null", &by_path) == 0);
  assert(fstatat(open("/dev/dri", O_RDONLY), "../null", &found, 0) == 0 && same_file(&by_path, &found));
  assert(fstatat(gpu, "/dev/null", &found, 0) == 0 && same_file(&by_path, &found));

  DIR *listing = fdopendir(nodes), *renders = opendir("/dev/dri");
  assert(dirfd(listing) == nodes && count_entries(listing) == 2 + 3 && closedir(listing) == 0);
  FAILS(fcntl(nodes, F_GETFD) < 0, EBADF);
  assert(fstatat(dirfd(renders), "renderD129", &found, 0) == 0 && found.st_rdev == makedev(226, 129));
}

char *__realpath_chk(const char *path, char *resolved, size_t room);

static void canonical(void) {
  char path[PATH_MAX];
  assert(strcmp(realpath("/dev//dri/./renderD128", NULL), "/dev/dri/renderD128") == 0);
  assert(realpath(TOPOLOGY "/nodes/1/../2/", path) == path && strcmp(path, TOPOLOGY "/nodes/2") == 0);
  assert(__realpath_chk("/dev/./kfd", path, sizeof path) == path && strcmp(path, "/dev/kfd") == 0);
  FAILS(realpath(TOPOLOGY "/nodes/3/../2", path) == NULL, ENOENT);
  FAILS(realpath("/dev/kfd/below", path) == NULL, ENOTDIR);
  assert(strcmp(realpath("/dev/../dev/null", path), "/dev/null") == 0);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static void reentrant(void) {
  // POSIX asks for room up to the end of the longest name, which is less than the struct.
  const size_t room = offsetof(struct dirent, d_name) + NAME_MAX + 1;
  struct dirent *entry = memset(malloc(room + 1), 'x', room + 1), *found;
  DIR *holder = opendir("/sys/class/kfd");
  const char *names[] = {".", "..", "kfd"};
  for (int i = 0; i < 3; i++) {
    assert(readdir_r(holder, entry, &found) == 0 && found == entry && strcmp(entry->d_name, names[i]) == 0);
    assert(entry->d_type == DT_DIR && ((char *)entry)[room] == 'x');
  }
  assert(readdir_r(holder, entry, &found) == 0 && found == NULL);
  assert(readdir_r(opendir("/"), entry, &found) == 0 && found == entry);
}

static int calls_finished, version_in_cleanup;

static void use_driver_in_cleanup(void *unused) { version_in_cleanup = ask_version(open("/dev/kfd", O_RDWR)); }

static void *call_while_cancelled(void *kfd) {
  pthread_cleanup_push(use_driver_in_cleanup, NULL);
  pthread_cancel(pthread_self());
  // As on Linux, neither `mmap` nor `ioctl` is a point of cancellation.
  uint32_t acquire[2] = {((int *)kfd)[1], ((int *)kfd)[2]};
  calls_finished = map_page(NULL) != MAP_FAILED && ioctl(*(int *)kfd, _IOW('K', 0x15, acquire), acquire) == 0;
  pthread_testcancel();
  pthread_cleanup_pop(0);
  return NULL;
}

static void cancelled(void) {
  pthread_t thread;
  void *result;
  int given[] = {open("/dev/kfd", O_RDWR), open("/dev/dri/renderD128", O_RDWR), first_gpu()};
  assert(pthread_create(&thread, NULL, call_while_cancelled, given) == 0);
  assert(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
  assert(calls_finished && version_in_cleanup == 1);
  submit(given[0], 0);
}

static void denied(void) {
  FILE *file = fopen(TOPOLOGY "/nodes/1/gpu_id", "r");
  assert(file);
  FAILS(fgetc(file) == EOF, EPERM);
  assert(fclose(file) == 0 && fgetc(fopen(TOPOLOGY "/nodes/2/gpu_id", "r")) != EOF);
}

static void descriptors(void) {
  struct stat status;
  int render = open("/dev/dri/renderD129", O_RDWR), copy = dup(render);
  assert(close(render) == 0 && fstat(copy, &status) == 0);
  assert(S_ISCHR(status.st_mode) && status.st_rdev == makedev(226, 129));

  int kfd = open("/dev/kfd", O_RDWR), ends[2], waiting;
  assert(ask_version(kfd) == 1);
  assert(pipe(ends) == 0 && dup2(ends[0], kfd) == kfd && write(ends[1], "abc", 3) == 3);
  errno = EDOM;
  assert(ioctl(kfd, FIONREAD, &waiting) == 0 && waiting == 3 && errno == EDOM);
  FAILS(ask_version(kfd) < 0, ENOTTY);
}

// `free` unmaps large blocks in a way that no hook sees.
static void reuse(void) {
  int kfd = bind_gpu();
  void *page = map_page(NULL);
  const uint32_t set_attributes = 0, access_in_place = 3;
  struct {
    void *start;
    uint64_t size;
    uint32_t operation, count, kind, value;
  } svm = {page, 4096, set_attributes, 1, access_in_place, first_gpu()};
  assert(ioctl(kfd, _IOWR('K', 0x20, svm), &svm) == 0);
  FAILS(share_page(kfd, page) < 0, EADDRINUSE);
  int (*unseen_munmap)(void *, size_t) = dlsym(dlopen("libc.so.6", RTLD_NOW), "munmap");
  assert(unseen_munmap(page, 4096) == 0 && map_page(page) == page);
  assert(share_page(kfd, page) >= 0);
}

static void *map_by_number(void *address, size_t length, int protection, int flags, int fd, off_t offset) {
  return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}

// As under Open MPI, which replaces `mmap` with this.
static void numbered(void) {
  map_device = map_by_number;
  submit(bind_gpu(), 0);
  assert(syscall(SYS_getpid) == getpid());
  FAILS(syscall(SYS_munmap, 1, 1) < 0, EINVAL);
}

static void forked(void) {
  int kfd = bind_gpu(), status;
  submit(kfd, 0);
  if (vfork() == 0) _exit(close(kfd));
  assert(wait(&status) > 0 && status == 0);
  if (fork() == 0) {
    FAILS(ask_version(kfd) < 0, EBADF);
    submit(bind_gpu(), 0);
    FAILS(ask_version(kfd) < 0, EBADF);
    exit(0);
  }
  assert(wait(&status) > 0 && status == 0);
  submit(kfd, 0);
}

static int early_version;

// This runs before any library's constructor.
static void early(int count, char **arguments) {
  if (strcmp(arguments[1], "lifetime") == 0) early_version = ask_version(open("/dev/kfd", O_RDWR));
}
__attribute__((used, section(".preinit_array"))) static void (*const early_entry)(int, char **) = early;

static void late(void) {
  if (ask_version(open("/dev/kfd", O_RDWR)) == 1) puts("late");
}

static void *cancel_self(void *unused) {
  pthread_cancel(pthread_self());
  open("/dev/null", O_RDONLY);
  return unused;
}

static void lifetime(void) {
  pthread_t thread;
  void *result;
  assert(early_version == 1 && atexit(late) == 0);
  assert(pthread_create(&thread, NULL, cancel_self, NULL) == 0);
  assert(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static void signals(void) {
  sigset_t set;
  int taken;
  submit(bind_gpu(), 0);
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  assert(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && kill(getpid(), SIGTERM) == 0);
  assert(sigwait(&set, &taken) == 0 && taken == SIGTERM);
}

static void objection(void) {
  const uint32_t no_such_opcode = 0x7f;
  printf("buffered");
  submit(bind_gpu(), no_such_opcode);
}

// The constructor of the library that `loaded` opens.
void while_loading(void) { submit(bind_gpu(), 0); }

static void loaded(void) { assert(dlopen(getenv("LIBRARY"), RTLD_NOW)); }

int main(int count, char **arguments) {
  const char *names[] = {"files", "denied", "reuse", "descriptors", "fork", "lifetime", "signals", "objection", "dlopen",
                         "relative", "realpath", "readdir_r", "cancel", "syscall"};
  void (*scenarios[])(void) = {files, denied, reuse, descriptors, forked, lifetime, signals, objection, loaded,
                               relative, canonical, reentrant, cancelled, numbered};
  alarm(120);
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (strcmp(arguments[1], names[i]) == 0) return scenarios[i](), 0;
  return 1;
}
