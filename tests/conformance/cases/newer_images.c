// Images with mipmaps, and the samplers that choose among their levels.
#include "suite.h"

#include <dlfcn.h>

#include "images.h"
#include "newer.h"

static struct image_with_levels floats(hsa_ext_image_geometry_t geometry, size_t width, size_t height,
                                       size_t depth, size_t layers, size_t levels) {
    return (struct image_with_levels){{geometry, width, height, depth, layers, {TYPE(FLOAT), ORDER(R)}}, levels};
}

static hsa_ext_image_t new_mipmaps(struct image_with_levels wanted) {
    hsa_ext_image_data_info_t info;
    hsa_ext_image_t image;
    MUST(hsa_ext_image_data_get_info_v2(gpu, &wanted, READ_WRITE, &info));
    char *data = allocate(gpus->coarse, info.size + info.alignment);
    MUST(CREATE_IMAGE_V2(gpu, &wanted, data + -(size_t)data % info.alignment, READ_WRITE, &image));
    return image;
}

static hsa_ext_image_descriptor_t level_of(hsa_ext_image_descriptor_t image, int level) {
#define HALVE(size) image.size = image.size >> level ?: !!image.size
    HALVE(width), HALVE(height), HALVE(depth);
    return image;
}

static bool has_mipmaps(void) {
    need_images();
    struct image_with_levels wanted = floats(GEOMETRY(2D), 8, 8, 0, 0, 2);
    hsa_ext_image_data_info_t info;
    bool is_gfx8 = !strcmp(gpus->target, "gfx803");
    RETURNS(is_gfx8 ? UNSUPPORTED(FORMAT) : 0, hsa_ext_image_data_get_info_v2(gpu, &wanted, READ_WRITE, &info));
    return !is_gfx8;
}

// The host writes every level, and then a kernel must find each where the host put it.
CASE(levels) {
    if (!has_mipmaps())
        return;
    struct image_with_levels shapes[] = {
        floats(GEOMETRY(1D), 131, 0, 0, 0, 8), floats(GEOMETRY(2D), 131, 7, 0, 0, 8),
        floats(GEOMETRY(3D), 67, 3, 5, 0, 4),  floats(GEOMETRY(1DA), 70, 0, 0, 3, 3),
        floats(GEOMETRY(2DA), 67, 5, 0, 2, 7),
    };
    static float values[2048], exported[2048];
    for (struct image_with_levels *shape = shapes; shape < shapes + COUNT(shapes); shape++) {
        hsa_ext_image_t all = new_mipmaps(*shape), views[8];
        for (int level = 0; level < shape->levels; level++) {
            hsa_ext_image_descriptor_t part = level_of(shape->image, level);
            hsa_ext_image_region_t region = whole(part);
            for (size_t i = 0; i < element_count(part); i++)
                values[i] = 10000 * level + i;
            MUST(hsa_ext_image_mipmap_array_get_level(gpu, &all, level, NULL, &views[level]));
            MUST(hsa_ext_image_import(gpu, values, 0, 0, views[level], &region));
        }
        for (int level = 0; level < shape->levels; level++) {
            scope("%s, level %d", geometry_names[shape->image.geometry], level);
            hsa_ext_image_descriptor_t part = level_of(shape->image, level);
            hsa_ext_image_region_t region = whole(part);
            const union colour *found = run_transfer(part, views[level], NONE(hsa_ext_image_t));
            MUST(hsa_ext_image_export(gpu, level ? views[level] : all, exported, 0, 0, &region));
            size_t wrong = 0;
            for (size_t i = 0; i < element_count(part); i++)
                wrong += found[i].real[0] != 10000 * level + i || exported[i] != 10000 * level + i;
            EQUAL(wrong, 0);
            MUST(hsa_ext_image_destroy_v2(gpu, views[level]));
        }
        OK(hsa_ext_image_destroy_v2(gpu, all));
    }
}

static hsa_ext_sampler_t new_sampler(uint32_t level_filter, uint32_t anisotropy) {
    struct sampler_v3 modes = {HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED, HSA_EXT_SAMPLER_FILTER_MODE_LINEAR,
                               level_filter, {1, 1, 1}, anisotropy};
    hsa_ext_sampler_t sampler;
    MUST(hsa_ext_sampler_create_v3(gpu, &modes, &sampler));
    return sampler;
}

// Each level holds ten times its number.
CASE(sampling) {
    bool can_choose_level = strncmp(gpus->target, "gfx90a", 6);
    SHOW(can_choose_level);
    if (!has_mipmaps() || !can_choose_level)
        return;
    struct image_with_levels wanted = floats(GEOMETRY(2D), 100, 20, 0, 0, 4);
    hsa_ext_image_t all = new_mipmaps(wanted), view;
    for (int level = 0; level < 4; level++) {
        hsa_ext_image_region_t region = whole(level_of(wanted.image, level));
        MUST(hsa_ext_image_mipmap_array_get_level(gpu, &all, level, &wanted, &view));
        MUST(hsa_ext_image_clear(gpu, view, (float[4]){10 * level}, &region));
    }
    struct job *job = allocate_shared(4096);
    union colour *found = allocate_shared(4096);
    float details[] = {-1, 0.25, 1, 1.75, 9};
    float expected[3][5] = {{0, 0, 10, 20, 30}, {0, 2.5, 10, 17.5, 30}, {0}};
    job->from = all;
    for (size_t i = 0; i < COUNT(details); i++)
        memcpy(job->points[i], (float[]){0.99, 0.99, details[i]}, sizeof job->points[i]);
    hsa_executable_t executable = load(gpus, "images");
    hsa_queue_t *queue = new_queue(gpu);
    for (int filter = NEAREST_LEVEL; filter <= FIRST_LEVEL; filter++) {
        job->sampler = new_sampler(filter, 0);
        REQUIRE(run(queue, dispatch_packet(executable, gpu, "sample_level", found, job, 0)));
        for (size_t i = 0; i < COUNT(details); i++) {
            scope("filter %d at %g", filter, details[i]);
            CHECK(found[i].real[0] == expected[filter][i]);
        }
    }
}

CASE(anisotropy) {
    need_images();
    uint32_t wanted[] = {0, 1, 2, 7, 16, 100}, ratios[] = {0, 0, 1, 2, 4, 4};
    for (size_t i = 0; i < COUNT(wanted); i++) {
        scope("%u", wanted[i]);
        const uint32_t *words = (uint32_t *)new_sampler(BLENDED_LEVELS, wanted[i]).handle;
        EQUAL(words[0] >> 9 & 7, ratios[i]);
        EQUAL(words[2] >> 20, ratios[i] ? 0x8f : 0x85);
    }
    hsa_ext_sampler_t sampler;
    REFUSED(hsa_ext_sampler_create_v3(gpu, &(struct sampler_v3){.level_filter = 3}, &sampler));
    FAILS(INVALID_ARGUMENT, hsa_ext_sampler_create_v3(gpu, NULL, &sampler));
}

// With one level, the newer calls make what the older ones do.
CASE(one_level) {
    need_images();
    for (size_t levels = 0; levels < 2; levels++) {
        struct image_with_levels wanted = floats(GEOMETRY(2D), 70, 5, 0, 0, levels);
        hsa_ext_image_data_info_t older, newer;
        MUST(hsa_ext_image_data_get_info(gpu, &wanted.image, READ_WRITE, &older));
        OK(hsa_ext_image_data_get_info_v2(gpu, &wanted, READ_WRITE, &newer));
        CHECK(older.size == newer.size && older.alignment == newer.alignment);
        void *data = allocate(gpus->coarse, 2 << 20);
        hsa_ext_image_t images[4];
        MUST(hsa_ext_image_create(gpu, &wanted.image, data, READ_WRITE, &images[0]));
        MUST(CREATE_IMAGE_V2(gpu, &wanted, data, READ_WRITE, &images[1]));
        MUST(hsa_amd_image_create_v2(gpu, &wanted, NULL, data, READ_WRITE, &images[2]));
        uint32_t foreign[64] = {1, 0x1002 << 16 | agent_number(gpu, HSA_AMD_AGENT_INFO_CHIP_ID)};
        memcpy(foreign + 2, (void *)images[0].handle, 32);
        MUST(hsa_amd_image_create_v2(gpu, &wanted, (void *)foreign, data, READ_WRITE, &images[3]));
        for (int i = 1; i < 4; i++)
            CHECK(!memcmp((void *)images[0].handle, (void *)images[i].handle, 44));
    }
}

CASE(bad_levels) {
    if (!has_mipmaps())
        return;
    struct image_with_levels wanted = floats(GEOMETRY(2D), 16, 31, 0, 0, 5), other = wanted;
    hsa_ext_image_t all = new_mipmaps(wanted), view;
    hsa_ext_image_data_info_t info;
    other.levels = 6;
    FAILS(INVALID_ARGUMENT, hsa_ext_image_data_get_info_v2(gpu, &other, READ_WRITE, &info));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_data_get_info_v2(gpu, NULL, READ_WRITE, &info));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_mipmap_array_get_level(gpu, &all, 5, NULL, &view));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_mipmap_array_get_level(gpu, NULL, 0, NULL, &view));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_mipmap_array_get_level(gpu, &all, 0, NULL, NULL));
    other = wanted, other.image.format.channel_order = ORDER(RG);
    RETURNS(UNSUPPORTED(FORMAT), hsa_ext_image_mipmap_array_get_level(gpu, &all, 1, &other, &view));
    // The first level alone would fit.
    FAILS(INVALID_ARGUMENT, CREATE_IMAGE_V2(gpu, &wanted, allocate(gpus->coarse, 8192), READ_WRITE, &view));
    OK(hsa_ext_image_destroy_v2(gpu, all));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_mipmap_array_get_level(gpu, &all, 0, NULL, &view));
}
