// Lists the cases, or runs one: `suite ROOT CASE`, where ROOT is the checkout.
#include "suite.h"

#include <sys/prctl.h>
#include <sys/wait.h>

static struct test_case *cases;

void add_case(struct test_case *it) {
    it->next = cases;
    cases = it;
}

void expect_status(hsa_status_t found, hsa_status_t wanted, const char *call, const char *file,
                   int line) {
    if (found != wanted) {
        printf("%s:%d: %s gave %#x, not %#x\n", file, line, call, found, wanted);
        exit(1);
    }
}

int repeats(int full) { return getenv("ROBUSTNESS_BRIEF") ? full / 20 + 1 : full; }

struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    void (*work)(int);
    int number;
};

static void *run_worker(void *data) {
    struct worker *worker = data;
    pthread_barrier_wait(worker->start);
    worker->work(worker->number);
    return NULL;
}

void on_threads(int count, void (*work)(int)) {
    struct worker workers[count];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, count);
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.start = &start, .work = work, .number = i};
        CHECK(!pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]));
    }
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
}

int in_child(void (*work)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) {
        // A child that hangs must not outlive the run.
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        work();
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (struct test_case *it = cases; it; it = it->next) {
        if (count < 3) {
            printf("%s\t%s\t%s\n", it->name, it->machines, it->report ? it->report : "");
        } else if (!strcmp(it->name, arguments[2])) {
            checkout = arguments[1];
            it->run();
            return passed();
        }
    }
    return count >= 3;
}
