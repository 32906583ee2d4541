typedef struct {
    char tag;
    float3 direction;
} Options;

kernel void vectors(Options o, float3 v, constant half *h, local float4 *l, global float *out) {
    l[0] = (float4)(o.direction + v, vload_half(0, h));
    vstore4(sqrt(l[0]), 0, out);
}

kernel void caller(Options o, float3 v, constant half *h, local float4 *l, global float *out) {
    vectors(o, v, h, l, out);
}

kernel void print_first(int n) { printf("first %d\n", n); }

typedef struct {
    local float *tile;
    int n;
} Tile;

kernel void short_pointers(global Tile *tile) {}
