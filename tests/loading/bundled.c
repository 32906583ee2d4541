// Stands for the runtime that a distribution brings along. It must never be mapped.
int hsa_init(void) { return 99; }
