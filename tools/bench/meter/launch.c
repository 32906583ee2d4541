// launch PRELOAD PROGRAM [ARGUMENT...]: runs a program, and tells the meter when its exec began.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count < 3)
        return 2;
    setenv("LD_PRELOAD", arguments[1], 1);
    char text[32];
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    snprintf(text, sizeof text, "%lld", time.tv_sec * 1000000000ll + time.tv_nsec);
    setenv("BENCH_EXEC_NS", text, 1);
    execvp(arguments[2], arguments + 2);
    perror(arguments[2]);
    return 127;
}
