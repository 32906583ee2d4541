// Image instructions. Each kernel takes where its results go, a descriptor, and a sampler after that.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#define GLOBAL __attribute__((address_space(1)))
#define CONSTANT __attribute__((address_space(4)))
#define VECTOR(count) __attribute__((ext_vector_type(count)))
#define INTRINSIC(name) __asm("llvm.amdgcn.image." name)

typedef float VECTOR(4) colour;
typedef _Float16 VECTOR(4) short_colour;
typedef int VECTOR(8) image;
typedef int VECTOR(4) sampler;

float load(int, int, int, image, int, int) INTRINSIC("load.2d.f32.i32");
float load_layer(int, int, int, int, image, int, int) INTRINSIC("load.2darray.f32.i32");
float load_level(int, int, int, int, image, int, int) INTRINSIC("load.mip.2d.f32.i32");
short_colour load_short(int, int, int, image, int, int) INTRINSIC("load.2d.v4f16.i32");
float load_near(int, short, short, image, int, int) INTRINSIC("load.2d.f32.i16");
void store_short(short_colour, int, int, int, image, int, int) INTRINSIC("store.2d.v4f16.i32");
colour sizes(int, int, image, int, int) INTRINSIC("getresinfo.2d.v4f32.i32");
int swap_if(int, int, int, int, image, int, int) INTRINSIC("atomic.cmpswap.2d.i32.i32");
colour gather(int, float, float, image, sampler, _Bool, int, int)
    INTRINSIC("gather4.lz.2d.v4f32.f32");
float sample_beside(int, int, float, float, image, sampler, _Bool, int, int)
    INTRINSIC("sample.lz.o.2d.f32.f32");
float compare(int, float, float, float, image, sampler, _Bool, int, int)
    INTRINSIC("sample.c.lz.2d.f32.f32");
float sample_sloped(int, float, float, float, float, float, float, image, sampler, _Bool, int, int)
    INTRINSIC("sample.d.2d.f32.f32.f32");

KERNEL void second_row(GLOBAL float *to, CONSTANT image *from) { *to = load(1, 0, 1, *from, 0, 0); }

KERNEL void second_layer(GLOBAL float *to, CONSTANT image *from) {
    *to = load_layer(1, 0, 0, 1, *from, 0, 0);
}

// `one` keeps the compiler from folding the addresses.
KERNEL void assorted(GLOBAL float *to, CONSTANT image *from, long one) {
    image it = *from;
    sampler linear = *(CONSTANT sampler *)(from + 1);
    colour size = sizes(15, one - 1, it, 0, 0), four = gather(1, 2, 1, it, linear, 1, 0, 0);
    short_colour narrow = load_short(15, one, one, it, 0, 0);
    *to++ = ((sampler)size).x, *to++ = ((sampler)size).y;
    *to++ = four.x, *to++ = four.y, *to++ = four.z, *to++ = four.w;
    *to++ = narrow.x, *to++ = narrow.w;
    *to++ = load(1, 3, 0, it, 0, 0);
    *to++ = load_level(1, 1, 1, one, it, 0, 0);
    *to++ = sample_beside(1, 0x3f01, 0.75, 1.5, it, linear, 1, 0, 0);
    *to++ = compare(1, 1.5, 1.25, 0.5, it, linear, 1, 0, 0);
    *to++ = sample_sloped(1, one, 0, 0, one, 1, 1, it, linear, 1, 0, 0);
#ifdef __gfx803__
    *to++ = load(1, 2, 1, it, 0, 0);
#else
    *to++ = load_near(1, 2 * one, one, it, 0, 0);
#endif
    *(GLOBAL int *)to = swap_if(0x41100000, 0x40000000, 1, 0, it, 0, 0);
    store_short((short_colour){7.5, 1, 2, 3}, 15, 0, 0, it, 0, 0);
}
