// Compiled alone, its format would have the same number as the other file's.
kernel void print_second(int n) { printf("second %d\n", n); }
