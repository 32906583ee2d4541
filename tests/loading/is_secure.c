// Prints whether the loader has ignored the environment.
#include <stdio.h>
#include <sys/auxv.h>

int main(void) { return printf("%lu", getauxval(AT_SECURE)) < 0; }
