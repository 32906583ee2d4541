// Runs one case. The runner starts a process for each.
#include "suite.h"

static struct test_case {
    char name[64];
    unsigned flags;
    void (*run)(void);
} cases[512];
static size_t case_count;

void register_case(const char *file, const char *name, unsigned flags, void (*run)(void)) {
    if (case_count == COUNT(cases))
        abort();
    struct test_case *entry = &cases[case_count++];
    snprintf(entry->name, sizeof entry->name, "%.*s.%s", (int)strcspn(file, "."), file, name);
    entry->flags = flags;
    entry->run = run;
}

static int list_cases(void) {
    for (size_t i = 0; i < case_count; i++)
        printf("%s %s\n", cases[i].name, cases[i].flags & EMULATED ? "emulated" : "anywhere");
    return 0;
}

static int list_targets(char **no_steps) {
    int listing = dup(STDOUT_FILENO);
    start_report(no_steps);
    start_runtime();
    EACH_GPU(each) dprintf(listing, "%s\n", each->target);
    return 0;
}

int main(int count, char **arguments) {
    if (count == 2 && !strcmp(arguments[1], "--cases"))
        return list_cases();
    if (count == 2 && !strcmp(arguments[1], "--targets"))
        return list_targets(arguments + 2);
    for (struct test_case *entry = cases; count >= 4 && entry < cases + case_count; entry++) {
        if (strcmp(entry->name, arguments[1]))
            continue;
        kernel_folder = arguments[2];
        installed_targets = arguments[3];
        start_report(arguments + 4);
        if (!(entry->flags & UNSTARTED))
            start_runtime();
        entry->run();
        join_storing_thread();
        if (!(entry->flags & UNSTARTED))
            MUST(hsa_shut_down());
        return end_report();
    }
    fprintf(stderr, "usage: %s --cases | --targets | CASE KERNELS TARGETS [SKIPPED_STEP...]\n",
            arguments[0]);
    return 2;
}
