#include "ids.h"

// Replaces each positive number with the steps that the Collatz rule takes to bring it to 1.
kernel void collatz(global uint *numbers) {
    uint steps = 0;
    for (ulong n = numbers[global_x()]; n > 1; steps++)
        n = n % 2 ? 3 * n + 1 : n / 2;
    numbers[global_x()] = steps;
}
