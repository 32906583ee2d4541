// One of each thing that the loader describes.

typedef struct {
    long origin;
    uchar tag;
} Shape;

#define VISIBLE __attribute__((visibility("protected")))

VISIBLE global int counter = 7;
VISIBLE global int *global counter_address = &counter;
VISIBLE global int zeroed[1000];
VISIBLE constant int primes[4] = {2, 3, 5, 7};

__attribute__((reqd_work_group_size(64, 2, 1)))
kernel void scale(global float *restrict out, const global float *in, float factor, Shape shape,
                  local double *shared, constant int *table, volatile global int *flag) {
    local float tile[128];
    uint i = __builtin_amdgcn_workitem_id_x();
    tile[i] = in[i];
    shared[i] = shape.origin;
    __builtin_amdgcn_s_barrier();
    out[i] = tile[i ^ 1] * factor + shared[i ^ 2] + table[shape.tag] + *flag;
}

// The compiler turns printf into a call of this function, which is usually in a library.
VISIBLE global char *__printf_alloc(uint bytes) {
    return 0;
}

kernel void print(int value) {
    printf("value %d\n", value);
}

kernel void draw(read_only image2d_t source, write_only image2d_t target, sampler_t sampler) {}
