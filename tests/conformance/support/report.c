#include "suite.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>

static int output;
static char **steps_to_skip;
static int step;
static char current_scope[128];
static bool has_failed;

void start_report(char **skipped) {
    steps_to_skip = skipped;
    // What a runtime prints must not mix with the report.
    output = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

int end_report(void) { return has_failed; }

void scope(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_scope, sizeof current_scope, format, arguments);
    va_end(arguments);
}

bool begin_step(const char *key) {
    dprintf(output, "%s%s%s\t", current_scope, *current_scope ? ": " : "", key);
    step++;
    for (char **number = steps_to_skip; *number; number++)
        if (atoi(*number) == step)
            return !show("skipped");
    return true;
}

bool show(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vdprintf(output, format, arguments);
    va_end(arguments);
    dprintf(output, "\n");
    return true;
}

bool show_failure(const char *value, const char *expected) {
    has_failed = true;
    return !show("%s\t%s", value, expected);
}

bool show_status(hsa_status_t status) {
    show("%s", status_name(status));
    return status == HSA_STATUS_SUCCESS;
}

bool expect_status(hsa_status_t status, int expected) {
    char name[64];
    snprintf(name, sizeof name, "%s", status_name(status));
    return (int)status == expected ? show("%s", name) : show_failure(name, status_name(expected));
}

bool expect_error(hsa_status_t status) {
    return status ? show("%s", status_name(status)) : show_failure("SUCCESS", "an error");
}

bool expect_number(int64_t value, int64_t expected) {
    char found[24], wanted[24];
    snprintf(found, sizeof found, "%ld", value);
    snprintf(wanted, sizeof wanted, "%ld", expected);
    return value == expected ? show("%s", found) : show_failure(found, wanted);
}

void require_success(const char *what, hsa_status_t status) {
    if (status == HSA_STATUS_SUCCESS)
        return;
    dprintf(output, "%s: cannot go on: %s\t", current_scope, what);
    show_failure(status_name(status), "SUCCESS");
    _exit(1);
}

static void note_abort(int number) {
    static atomic_flag is_noted;
    while (atomic_flag_test_and_set(&is_noted))
        pause();
    STEP("the runtime aborts, with a report", expect_number(lseek(2, 0, SEEK_CUR) > 0, 1));
    _exit(end_report());
}

void expect_abort(void) {
    dup2(memfd_create("report", 0), STDERR_FILENO);
    signal(SIGABRT, note_abort);
}

const char *printable(const char *text, size_t limit) {
    static char buffer[4 * 256 + 1];
    char *end = buffer;
    *end = 0;
    for (size_t i = 0; text && i < limit && i < 256 && text[i]; i++) {
        unsigned char byte = text[i];
        end += sprintf(end, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    return buffer;
}
