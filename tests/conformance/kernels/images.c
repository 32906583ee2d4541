// Each work-item takes one element of an image. `value` is the image's geometry.
#include "kernel.h"

#if !defined(__gfx942__) && !defined(__gfx950__)

#define CONSTANT __attribute__((address_space(4)))

typedef float colour __attribute__((ext_vector_type(4)));
typedef int four_words __attribute__((ext_vector_type(4)));
typedef int eight_words __attribute__((ext_vector_type(8)));

// What `in` points to.
struct job {
    CONSTANT void *from, *to, *sampler;
    unsigned width, height;
    float points[64][3];
};

enum { LINE, PLANE, VOLUME, LINE_ARRAY, PLANE_ARRAY, BUFFER, DEPTH, DEPTH_ARRAY };

#define ONE(type) type
#define TWO(type) type, type
#define THREE(type) type, type, type
#define DECLARE(shape, EACH)                                                                       \
    colour load_##shape(int, EACH(int), eight_words, int, int)                                     \
        __asm("llvm.amdgcn.image.load." #shape ".v4f32.i32");                                      \
    void store_##shape(colour, int, EACH(int), eight_words, int, int)                              \
        __asm("llvm.amdgcn.image.store." #shape ".v4f32.i32");                                     \
    colour sample_##shape(int, EACH(float), eight_words, four_words, _Bool, int, int)              \
        __asm("llvm.amdgcn.image.sample." #shape ".v4f32.f32");

DECLARE(1d, ONE)
DECLARE(2d, TWO)
DECLARE(3d, THREE)
DECLARE(1darray, TWO)
DECLARE(2darray, THREE)
colour load_element(four_words, int, int, int, int)
    __asm("llvm.amdgcn.struct.buffer.load.format.v4f32");
void store_element(colour, four_words, int, int, int, int)
    __asm("llvm.amdgcn.struct.buffer.store.format.v4f32");

#define WORDS(count, handle) (*(CONSTANT count##_words *)job->handle)

#define BY_GEOMETRY(DO)                                                                            \
    switch (value) {                                                                               \
    case LINE: DO(1d, x); break;                                                                   \
    case PLANE: case DEPTH: DO(2d, x, y); break;                                                   \
    case VOLUME: DO(3d, x, y, z); break;                                                           \
    case LINE_ARRAY: DO(1darray, x, y); break;                                                     \
    case PLANE_ARRAY: case DEPTH_ARRAY: DO(2darray, x, y, z); break;                               \
    }

// Loads each element into `out`, and stores it in the other image if there is one.
KERNEL(transfer) {
    CONSTANT struct job *job = (CONSTANT struct job *)(unsigned long)in;
    unsigned i = work_item();
    int x = i % job->width, y = i / job->width % job->height, z = i / job->width / job->height;
    colour found = {0};
#define LOAD(shape, ...) found = load_##shape(15, __VA_ARGS__, WORDS(eight, from), 0, 0)
    BY_GEOMETRY(LOAD)
    if (value == BUFFER)
        found = load_element(WORDS(four, from), x, 0, 0, 0);
    ((GLOBAL colour *)out)[i] = found;
    if (!job->to)
        return;
#define STORE(shape, ...) store_##shape(found, 15, __VA_ARGS__, WORDS(eight, to), 0, 0)
    BY_GEOMETRY(STORE)
    if (value == BUFFER)
        store_element(found, WORDS(four, to), x, 0, 0, 0);
}

KERNEL(sample) {
    CONSTANT struct job *job = (CONSTANT struct job *)(unsigned long)in;
    unsigned i = work_item();
    float x = job->points[i][0], y = job->points[i][1], z = job->points[i][2];
    GLOBAL colour *found = (GLOBAL colour *)out + i;
#define SAMPLE(shape, ...)                                                                         \
    *found = sample_##shape(15, __VA_ARGS__, WORDS(eight, from), WORDS(four, sampler), 0, 0, 0)
    BY_GEOMETRY(SAMPLE)
}

// gfx90a has no instruction for this.
#ifndef __gfx90a__
colour sample_at_level(int, float, float, float, eight_words, four_words, _Bool, int, int)
    __asm("llvm.amdgcn.image.sample.l.2d.v4f32.f32");

// Samples a 2D image. A point's third coordinate is its level of detail.
KERNEL(sample_level) {
    CONSTANT struct job *job = (CONSTANT struct job *)(unsigned long)in;
    CONSTANT float *point = job->points[work_item()];
    ((GLOBAL colour *)out)[work_item()] = sample_at_level(
        15, point[0], point[1], point[2], WORDS(eight, from), WORDS(four, sampler), 0, 0, 0);
}
#endif

#endif
