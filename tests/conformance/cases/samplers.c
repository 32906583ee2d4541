// Samplers: their descriptors, and what kernels get through them.
#include "suite.h"

#include "images.h"

#define MODE(name) HSA_EXT_SAMPLER_ADDRESSING_MODE_##name

static const char *sampler_text(hsa_ext_sampler_t sampler) {
    static char text[8 * 9];
    char *end = text;
    for (int i = 0; i < 8; i++)
        end += sprintf(end, i ? " %x" : "%x", ((uint32_t *)sampler.handle)[i]);
    return text;
}

static int round_down(double value) { return (int)(value + 1024) - 1024; }

// The element that stands for a place along an axis, or -1 for the border.
static int resolve(int place, int size, uint32_t mode) {
    int repeated = (place + 64 * size) % (2 * size);
    switch (mode) {
    case MODE(CLAMP_TO_EDGE):
        return place < 0 ? 0 : place < size ? place : size - 1;
    case MODE(CLAMP_TO_BORDER):
        return place < 0 || place >= size ? -1 : place;
    case MODE(MIRRORED_REPEAT):
        return repeated < size ? repeated : 2 * size - 1 - repeated;
    default:
        return repeated % size;
    }
}

static float *data;

static bool samples_right(hsa_ext_image_geometry_t geometry, hsa_ext_sampler_t sampler,
                          hsa_ext_sampler_descriptor_v2_t modes) {
    hsa_ext_image_descriptor_t image = small_image(geometry, TYPE(FLOAT), ORDER(R));
    hsa_dim3_t range = whole(image).range;
    const int sizes[3] = {range.x, range.y, range.z}, axes = 1 + !!image.height + !!image.depth;
    struct job job = {new_image(image, data), .sampler = sampler};
    double expected[64] = {0};
    for (int point = 0; point < 64; point++) {
        int first[3];
        double shares[3] = {0};
        for (int axis = 0; axis < 3; axis++) {
            // Odd sixteenths, from before the image to beyond it. A layer is a whole number.
            double at = (point * (37 + 10 * axis) % 96 * 2 + 1) / 16.0 - 3.5;
            at = axis < axes ? at : point % sizes[axis];
            job.points[point][axis] = modes.coordinate_mode && axis < axes ? at / sizes[axis] : at;
            bool blends = modes.filter_mode && axis < axes;
            first[axis] = round_down(at - 0.5 * blends);
            shares[axis] = blends * (at - 0.5 - first[axis]);
        }
        for (int corner = 0; corner < 8; corner++) {
            int at[3];
            double weight = 1;
            for (int axis = 0; axis < 3; axis++) {
                int step = corner >> axis & 1;
                at[axis] = resolve(first[axis] + step, sizes[axis], modes.address_modes[axis]);
                weight *= at[axis] < 0 ? 0 : step ? shares[axis] : 1 - shares[axis];
            }
            expected[point] +=
                weight ? weight * data[(at[2] * range.y + at[1]) * PITCH / 4 + at[0]] : 0;
        }
    }
    const union colour *found = run_sample(image, &job);
    for (int point = 0; point < 64; point++)
        // A card rounds the product of the weights to eight bits.
        if (!(__builtin_fabs(found[point].real[0] - expected[point]) < 0.02) ||
            found[point].real[3] != 1)
            return false;
    return true;
}

static void fill_data(void) {
    data = allocate_shared(IMAGE_ROOM);
    for (int i = 0; i < IMAGE_ROOM / 4; i++)
        data[i] = (i * 7 % 11 + 1) / 11.0;
}

CASE(modes) {
    need_images();
    fill_data();
    for (uint32_t each = 0; each < 20; each++) {
        uint32_t normalized = each & 1, linear = each >> 1 & 1, mode = each >> 2;
        hsa_ext_sampler_t sampler;
        scope("normalized %u, linear %u, addressing %u", normalized, linear, mode);
        OK(hsa_ext_sampler_create(gpu, &(hsa_ext_sampler_descriptor_t){normalized, linear, mode},
                                  &sampler));
        STEP("descriptor", show("%s", sampler_text(sampler)));
        // The specification leaves the other combinations undefined.
        bool is_defined = mode != MODE(UNDEFINED) && (normalized || mode < MODE(REPEAT));
        hsa_ext_sampler_descriptor_v2_t modes = {normalized, linear, {mode, mode, mode}};
        for (int geometry = 0; is_defined && geometry <= GEOMETRY(2DA); geometry++)
            if (can_be_linear(geometry))
                STEP(geometry_names[geometry],
                     expect_number(samples_right(geometry, sampler, modes), 1));
        OK(hsa_ext_sampler_destroy(gpu, sampler));
    }
}

static bool has_a_mode_for_each_axis(void) {
    hsa_ext_sampler_descriptor_v2_t modes = {
        1, 1, {MODE(REPEAT), MODE(CLAMP_TO_BORDER), MODE(MIRRORED_REPEAT)}};
    hsa_ext_sampler_t sampler;
    return !hsa_ext_sampler_create_v2(gpu, &modes, &sampler) &&
           samples_right(GEOMETRY(3D), sampler, modes);
}

CASE(axes) {
    need_images();
    fill_data();
    CHECK(has_a_mode_for_each_axis());
}

CASE(bad_arguments) {
    need_images();
    hsa_ext_sampler_descriptor_t good = {0}, unknown = {.address_mode = 5};
    hsa_ext_sampler_t sampler;
    FAILS(INVALID_AGENT, hsa_ext_sampler_create(cpu, &good, &sampler));
    FAILS(INVALID_ARGUMENT, hsa_ext_sampler_create(gpu, NULL, &sampler));
    FAILS(INVALID_ARGUMENT, hsa_ext_sampler_create(gpu, &good, NULL));
    RETURNS(HSA_EXT_STATUS_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED,
            hsa_ext_sampler_create(gpu, &unknown, &sampler));
    FAILS(INVALID_ARGUMENT, hsa_ext_sampler_destroy(gpu, NONE(hsa_ext_sampler_t)));
}
