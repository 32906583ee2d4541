/* The guest's process 1 once it has booted: runs commands for the host, one at a time.
 *
 * It is in C since an emulated processor takes seconds to start an interpreter. Its current folder
 * is the commands' root. channel.py describes the messages. If it exits, the guest stops. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/random.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum kind { ALIVE, STDOUT, STDERR, WANT_INPUT, LOG, DONE, RUN, INPUT, SIGNAL, CLOSE };
enum { CHUNK = 1 << 16, PORT_DESCRIPTOR = 3 };

struct header {
    uint32_t kind, length;
};

/* What the loop waits for. The first three are our ends of the command's standard streams. */
enum { PORT = 3, CHILDREN, TIMER, WATCHED };
static struct pollfd watched[WATCHED];

static int kernel_log;
static pid_t command;
static int command_status;
static char input[CHUNK];
static size_t input_start, input_end;

static int check(int result, const char *attempt) {
    if (result < 0)
        err(1, "%s", attempt);
    return result;
}

static void send_message(enum kind kind, const void *data, size_t length) {
    static char message[sizeof(struct header) + CHUNK];
    memcpy(message, &(struct header){kind, length}, sizeof(struct header));
    memcpy(message + sizeof(struct header), data, length);
    for (size_t sent = 0, size = sizeof(struct header) + length; sent < size;)
        sent += check(write(watched[PORT].fd, message + sent, size - sent), "write to the host");
}

static void receive(void *data, size_t length) {
    for (size_t got = 0; got < length;) {
        int count = check(read(watched[PORT].fd, (char *)data + got, length - got), "read");
        if (count == 0)
            errx(1, "the host has gone");
        got += count;
    }
}

static void close_stream(int stream) {
    if (watched[stream].fd >= 0)
        close(watched[stream].fd);
    watched[stream].fd = -1;
}

/* Passes on one chunk, and returns whether there was one. */
static int forward_output(int stream) {
    static char data[CHUNK];
    ssize_t length = read(watched[stream].fd, data, sizeof data);
    if (length > 0)
        send_message(stream == STDOUT_FILENO ? STDOUT : STDERR, data, length);
    else if (length == 0)
        close_stream(stream);
    return length > 0;
}

static void forward_input(void) {
    ssize_t count = write(watched[0].fd, input + input_start, input_end - input_start);
    if (count < 0 && errno != EAGAIN) {
        close_stream(0);
    } else if (count > 0 && (input_start += count) == input_end) {
        watched[0].events = 0;
        send_message(WANT_INPUT, "", 0);
    }
}

static void forward_kernel_log(void) {
    static const char lost[] = "3,0,0,-;lines of the kernel's log were overwritten";
    char record[8192];
    for (;;) {
        ssize_t length = read(kernel_log, record, sizeof record);
        if (length > 0)
            send_message(LOG, record, length);
        else if (length < 0 && errno == EPIPE)
            send_message(LOG, lost, strlen(lost));
        else
            return;
    }
}

/* The request is the count of arguments, the folder, the arguments and the environment, each as
 * text that ends in a zero. */
static _Noreturn void become_command(char *request, size_t length) {
    size_t count = 0, arguments = atoi(request);
    char **words = calloc(length + 2, sizeof *words);
    for (char *word = request; word < request + length; word += strlen(word) + 1) {
        words[count++] = word;
        if (count == 2 + arguments)
            words[count++] = NULL;
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setsid();
    program_invocation_short_name = "tools/vm";
    if (chroot(".") < 0 || chdir(words[1]) < 0)
        err(126, "%s", words[1]);
    environ = words + 2 + arguments + 1;
    execvp(words[2], words + 2);
    err(errno == ENOENT ? 127 : 126, "%s", words[2]);
}

static void start(char *request, size_t length) {
    int theirs[3];
    for (int stream = 0; stream < 3; stream++) {
        int ends[2], is_input = stream == 0;
        check(pipe2(ends, O_CLOEXEC), "pipe");
        fcntl(ends[is_input], F_SETFL, O_NONBLOCK);
        watched[stream] = (struct pollfd){ends[is_input], is_input ? 0 : POLLIN, 0};
        theirs[stream] = ends[!is_input];
    }
    command = check(fork(), "fork");
    if (command == 0) {
        for (int stream = 0; stream < 3; stream++)
            dup2(theirs[stream], stream);
        become_command(request, length);
    }
    for (int stream = 0; stream < 3; stream++)
        close(theirs[stream]);
    input_start = input_end = 0;
    send_message(WANT_INPUT, "", 0);
}

/* The driver frees a process some time after it has ended, and what it logs then is the command's. */
static void wait_for_driver(void) {
    for (int tries = 0; tries < 1000; tries++) {
        glob_t found;
        if (glob("sys/class/kfd/kfd/proc/*", 0, NULL, &found) != 0)
            return;
        globfree(&found);
        usleep(5000);
    }
}

static void finish(void) {
    for (int stream = 0; stream < 3; stream++) {
        while (stream > 0 && forward_output(stream)) {}
        close_stream(stream);
    }
    wait_for_driver();
    sync();
    forward_kernel_log();
    send_message(DONE, &command_status, sizeof command_status);
    command = 0;
}

/* Whatever a command leaves running ends with it, so that the next one starts alone. */
static void reap(void) {
    struct signalfd_siginfo ignored;
    check(read(watched[CHILDREN].fd, &ignored, sizeof ignored), "read a signal");
    int status;
    pid_t child;
    while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
        if (child == command) {
            command_status = status;
            kill(-1, SIGKILL);
        }
    }
    if (child < 0 && command)
        finish();
}

static void serve_message(void) {
    struct header header;
    receive(&header, sizeof header);
    char *data = malloc(header.length + 1);
    receive(data, header.length);
    if (header.kind == RUN) {
        start(data, header.length);
    } else if (header.kind == INPUT) {
        memcpy(input, data, header.length);
        input_start = 0;
        input_end = header.length;
        watched[0].events = POLLOUT;
    } else if (header.kind == CLOSE) {
        close_stream(data[0]);
    } else if (header.kind == SIGNAL && command && kill(-command, data[0]) < 0) {
        /* It has yet to make its process group. */
        kill(command, data[0]);
    }
    free(data);
}

int main(void) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    signal(SIGPIPE, SIG_IGN);
    /* A command that keeps every processor busy must not look like a guest that hangs. */
    sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){99});
    /* Every guest from one snapshot would otherwise draw the same numbers and addresses. */
    check(ioctl(open("dev/urandom", O_RDONLY | O_CLOEXEC), RNDRESEEDCRNG), "reseed");

    for (int each = 0; each < WATCHED; each++)
        watched[each] = (struct pollfd){-1, POLLIN, 0};
    watched[PORT].fd = PORT_DESCRIPTOR;
    check(fcntl(PORT_DESCRIPTOR, F_SETFD, FD_CLOEXEC), "the port");
    watched[CHILDREN].fd = check(signalfd(-1, &children, SFD_CLOEXEC), "signalfd");
    watched[TIMER].fd = check(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd");
    timerfd_settime(watched[TIMER].fd, 0, &(struct itimerspec){{1, 0}, {1, 0}}, NULL);
    kernel_log = check(open("dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC), "open the log");

    /* The boot is reported as a command is. */
    finish();
    for (;;) {
        if (poll(watched, WATCHED, -1) < 0)
            continue;
        if (watched[0].revents & POLLERR)
            close_stream(0);
        else if (watched[0].revents)
            forward_input();
        for (int stream = 1; stream < 3; stream++)
            if (watched[stream].revents)
                forward_output(stream);
        if (watched[CHILDREN].revents)
            reap();
        if (watched[PORT].revents)
            serve_message();
        if (watched[TIMER].revents) {
            uint64_t ticks;
            check(read(watched[TIMER].fd, &ticks, sizeof ticks), "read the timer");
            forward_kernel_log();
            send_message(ALIVE, "", 0);
        }
    }
}
