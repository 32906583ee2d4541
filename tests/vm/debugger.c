// debugger PROGRAM [ARG...]: runs a program under AMD's debugger library, and prints what that sees.
#define _GNU_SOURCE
#include <amd-dbgapi/amd-dbgapi.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (printf("failed: %s\n", #condition), exit(1)))
#define MUST(call) REQUIRE((call) == AMD_DBGAPI_STATUS_SUCCESS)

static pid_t child;
static int memory;
static amd_dbgapi_process_id_t process;
// The library sets one breakpoint, at r_brk.
static struct {
    amd_dbgapi_breakpoint_id_t id;
    uint64_t address;
    unsigned char original;
} breakpoint;

static void put_byte(unsigned char byte) { pwrite(memory, &byte, 1, breakpoint.address); }

static amd_dbgapi_status_t get_pid(amd_dbgapi_client_process_id_t client, pid_t *pid) {
    *pid = child;
    return AMD_DBGAPI_STATUS_SUCCESS;
}

static amd_dbgapi_status_t insert(amd_dbgapi_client_process_id_t client, uint64_t address,
                                  amd_dbgapi_breakpoint_id_t id) {
    breakpoint.id = id, breakpoint.address = address;
    REQUIRE(pread(memory, &breakpoint.original, 1, address) == 1);
    put_byte(0xcc);
    return AMD_DBGAPI_STATUS_SUCCESS;
}

static amd_dbgapi_status_t take_out(amd_dbgapi_client_process_id_t client,
                                    amd_dbgapi_breakpoint_id_t id) {
    put_byte(breakpoint.original);
    return AMD_DBGAPI_STATUS_SUCCESS;
}

static void show_message(amd_dbgapi_log_level_t level, const char *text) {
    printf("library: %s\n", text);
}

static void list_code_objects(void) {
    size_t count;
    amd_dbgapi_code_object_id_t *objects;
    MUST(amd_dbgapi_process_code_object_list(process, &count, &objects, NULL));
    for (size_t i = 0; i < count; i++) {
        char *uri;
        ptrdiff_t address;
        MUST(amd_dbgapi_code_object_get_info(objects[i], AMD_DBGAPI_CODE_OBJECT_INFO_URI_NAME,
                                             sizeof uri, &uri));
        MUST(amd_dbgapi_code_object_get_info(objects[i], AMD_DBGAPI_CODE_OBJECT_INFO_LOAD_ADDRESS,
                                             sizeof address, &address));
        printf("code object %s at %#tx\n", uri, address);
    }
    printf("code objects: %zu\n", count);
    amd_dbgapi_queue_id_t *queues;
    MUST(amd_dbgapi_process_queue_list(process, &count, &queues, NULL));
    for (size_t i = 0; i < count; i++) {
        uint64_t ring;
        MUST(amd_dbgapi_queue_get_info(queues[i], AMD_DBGAPI_QUEUE_INFO_ADDRESS, sizeof ring, &ring));
        printf("queue at %#lx\n", ring);
    }
}

static void serve_events(void) {
    amd_dbgapi_event_id_t event;
    amd_dbgapi_event_kind_t kind;
    while (MUST(amd_dbgapi_process_next_pending_event(process, &event, &kind)), kind) {
        if (kind == AMD_DBGAPI_EVENT_KIND_RUNTIME) {
            amd_dbgapi_runtime_state_t state;
            MUST(amd_dbgapi_event_get_info(event, AMD_DBGAPI_EVENT_INFO_RUNTIME_STATE, sizeof state,
                                           &state));
            printf("runtime %s\n", (char *[]){"", "loaded", "unloaded", "refused"}[state]);
        }
        if (kind == AMD_DBGAPI_EVENT_KIND_CODE_OBJECT_LIST_UPDATED)
            list_code_objects();
        MUST(amd_dbgapi_event_processed(event));
    }
}

static void pass_breakpoint(void) {
    struct user_regs_struct registers;
    amd_dbgapi_breakpoint_action_t action;
    REQUIRE(!ptrace(PTRACE_GETREGS, child, 0, &registers) && --registers.rip == breakpoint.address);
    MUST(amd_dbgapi_report_breakpoint_hit(breakpoint.id, (void *)&child, &action));
    serve_events();
    put_byte(breakpoint.original);
    REQUIRE(!ptrace(PTRACE_SETREGS, child, 0, &registers));
    REQUIRE(!ptrace(PTRACE_SINGLESTEP, child, 0, 0) && waitpid(child, NULL, 0) == child);
    put_byte(0xcc);
}

int main(int count, char **arguments) {
    setlinebuf(stdout);
    if (!(child = fork())) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(arguments[1], arguments + 1);
        _exit(127);
    }
    int status;
    char path[32];
    REQUIRE(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
    snprintf(path, sizeof path, "/proc/%d/mem", child);
    memory = open(path, O_RDWR);

    amd_dbgapi_callbacks_t callbacks = {malloc, free, get_pid, insert, take_out, show_message};
    MUST(amd_dbgapi_initialize(&callbacks));
    amd_dbgapi_set_log_level(AMD_DBGAPI_LOG_LEVEL_WARNING);
    MUST(amd_dbgapi_process_attach((void *)&child, &process));
    struct pollfd notifier = {.events = POLLIN};
    MUST(amd_dbgapi_process_get_info(process, AMD_DBGAPI_PROCESS_INFO_NOTIFIER, sizeof notifier.fd,
                                     &notifier.fd));
    REQUIRE(!ptrace(PTRACE_CONT, child, 0, 0));
    for (;;) {
        char byte;
        if (poll(&notifier, 1, 20) > 0 && read(notifier.fd, &byte, 1) > 0)
            serve_events();
        if (!waitpid(child, &status, WNOHANG))
            continue;
        if (!WIFSTOPPED(status))
            break;
        int signal = WSTOPSIG(status);
        if (signal == SIGTRAP)
            pass_breakpoint();
        REQUIRE(!ptrace(PTRACE_CONT, child, 0, signal == SIGTRAP ? 0 : signal));
    }
    MUST(amd_dbgapi_process_detach(process));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
