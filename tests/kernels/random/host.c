// Runs a batch of generated kernels. Reads their inputs from a file, and prints their outputs.
//
// The batch defines LAUNCHES, with LAUNCH(kernel, groups, group size, small, large) for each.

#include "batch.c"

static Inputs inputs;
static Outputs *outputs;

#define LAUNCH(kernel, groups, group_size, small, large) \
    static void launch_##kernel(void) { kernel(&inputs, outputs, small, large); }
LAUNCHES
#undef LAUNCH

static void run(FILE *file, void (*launch)(void), u32 groups, u32 group_size) {
    size_t size = sizeof(Outputs) + groups * group_size * sizeof(Row);
    outputs = calloc(1, size);
    if (!outputs || fread(&inputs, sizeof inputs, 1, file) != 1)
        abort();
    run_grid(launch, groups, group_size);
    fwrite(outputs, size, 1, stdout);
    free(outputs);
}

int main(void) {
    FILE *file = fopen("inputs.bin", "rb");
    if (!file)
        abort();
#define LAUNCH(kernel, groups, group_size, small, large) run(file, launch_##kernel, groups, group_size);
    LAUNCHES
}
