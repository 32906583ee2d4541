// Images' layouts, transfers and bad arguments.
#include "suite.h"

#include <dlfcn.h>

#include "images.h"

static hsa_ext_image_descriptor_t words(hsa_ext_image_geometry_t geometry) {
    return small_image(geometry, TYPE(UNSIGNED_INT32), ORDER(R));
}

static hsa_status_t ask(hsa_ext_image_descriptor_t image, size_t row, size_t slice) {
    hsa_ext_image_data_info_t info;
    return hsa_ext_image_data_get_info_with_layout(gpu, &image, READ_WRITE, LINEAR, row, slice,
                                                   &info);
}

// Whether a kernel finds each element of an image of words where the pitch puts it.
static bool is_read_at(size_t pitch, hsa_ext_image_descriptor_t image, hsa_ext_image_t handle,
                       uint32_t *data) {
    fill_pattern(data, IMAGE_ROOM, pitch);
    const union colour *found = run_transfer(image, handle, NONE(hsa_ext_image_t));
    for (size_t i = 0; i < element_count(image); i++)
        if (found[i].bits[0] != data[i / image.width * pitch / 4 + i % image.width])
            return false;
    return true;
}

CASE(pitches) {
    need_images();
    uint32_t *data = allocate_shared(IMAGE_ROOM);
    hsa_ext_image_t handle;
    for (int geometry = GEOMETRY(2D); geometry <= GEOMETRY(2DA); geometry++) {
        hsa_ext_image_descriptor_t image = words(geometry);
        scope("%s padded", geometry_names[geometry]);
        if (OBSERVE(hsa_ext_image_create_with_layout(gpu, &image, data, READ_WRITE, LINEAR, 768, 0,
                                                     &handle))) {
            STEP("descriptor", show("%s", descriptor_text(image, handle, data)));
            CHECK(is_read_at(768, image, handle, data));
        }
    }
    hsa_ext_image_descriptor_t plane = words(GEOMETRY(2D)), array = words(GEOMETRY(2DA));
    scope("bad");
    RETURNS(UNSUPPORTED(PITCH), ask(plane, 0, 0));
    RETURNS(UNSUPPORTED(PITCH), ask(plane, 260, 0));
    RETURNS(UNSUPPORTED(PITCH), ask(plane, 1ul << 40, 0));
    RETURNS(UNSUPPORTED(PITCH), ask(array, PITCH, 8 * PITCH));
    plane.width = 128;
    RETURNS(UNSUPPORTED(PITCH), ask(plane, PITCH, 0));
    scope("good");
    OK(ask(plane, 0, 0));
    OK(ask(array, PITCH, 4 * PITCH));
}

// The largest images need every bit of the descriptor's fields. Nothing touches their data.
CASE(largest) {
    need_images();
    const hsa_ext_image_format_t format = {TYPE(UNORM_INT8), ORDER(R)};
    const hsa_ext_image_descriptor_t images[] = {
        {GEOMETRY(1D), 16384, 0, 0, 0, format},         {GEOMETRY(2D), 16384, 16384, 0, 0, format},
        {GEOMETRY(3D), 16384, 16384, 8192, 0, format},  {GEOMETRY(1DA), 16384, 0, 0, 8192, format},
        {GEOMETRY(2DA), 16384, 16384, 0, 8192, format}, {GEOMETRY(1DB), 1 << 27, 0, 0, 0, format},
    };
    void *data = (void *)0x12345678900;
    for (size_t i = 0; i < COUNT(images); i++) {
        hsa_ext_image_descriptor_t image = images[i];
        hsa_ext_image_data_info_t info;
        hsa_ext_image_t handle;
        if (!can_be_linear(image.geometry))
            continue;
        scope("%s", geometry_names[image.geometry]);
        MUST(hsa_ext_image_data_get_info_with_layout(gpu, &image, READ_WRITE, LINEAR, 0, 0, &info));
        SHOW(info.size);
        MUST(
            hsa_ext_image_create_with_layout(gpu, &image, data, READ_WRITE, LINEAR, 0, 0, &handle));
        STEP("descriptor", show("%s", descriptor_text(image, handle, data)));
        *(image.depth ? &image.depth : image.array_size ? &image.array_size : &image.height) += 2;
        RETURNS(UNSUPPORTED(SIZE), hsa_ext_image_data_get_info(gpu, &image, READ_WRITE, &info));
    }
}

static bool is_like_linear(hsa_ext_image_descriptor_t image, hsa_ext_image_t opaque, size_t size,
                           void *data) {
    hsa_ext_image_data_info_t info;
    return !hsa_ext_image_data_get_info_with_layout(gpu, &image, READ_WRITE, LINEAR, PITCH, 0,
                                                    &info) &&
           info.size == size &&
           !memcmp((void *)opaque.handle, (void *)new_image(image, data).handle, 48);
}

CASE(opaque) {
    need_images();
    uint32_t *data = (uint32_t *)(((uint64_t)allocate_shared(2 << 20) | 0x3ffff) + 1);
    hsa_ext_image_data_info_t info;
    hsa_ext_image_t handle;
    for (int geometry = 0; geometry < 8; geometry++) {
        hsa_ext_image_descriptor_t image = small_image(geometry, TYPE(FLOAT), ORDER(DEPTH));
        image.width = PITCH / 4 - 3;
        scope("%s", geometry_names[geometry]);
        OK(hsa_ext_image_data_get_info(gpu, &image, READ_WRITE, &info));
        OK(hsa_ext_image_create(gpu, &image, data, READ_WRITE, &handle));
        CHECK(is_like_linear(image, handle, info.size, data));
        OK(hsa_ext_image_destroy(gpu, handle));
    }
    scope("used");
    hsa_ext_image_descriptor_t image = words(GEOMETRY(2D));
    MUST(hsa_ext_image_data_get_info(gpu, &image, READ_WRITE, &info));
    MUST(hsa_ext_image_create(gpu, &image, data, READ_WRITE, &handle));
    CHECK(is_read_at(info.size / image.height, image, handle, data));
}

// What a graphics driver leaves with a buffer is a descriptor without an address.
CASE(foreign) {
    need_images();
    uint32_t *data = allocate_shared(IMAGE_ROOM);
    hsa_ext_image_descriptor_t image = words(GEOMETRY(2D));
    uint32_t layout[64] = {1, 0x1002 << 16 | agent_number(gpu, HSA_AMD_AGENT_INFO_CHIP_ID)};
    memcpy(layout + 2, (void *)new_image(image, data).handle, 32);
    layout[2] = 0;
    layout[3] &= ~0xff;
    hsa_ext_image_t handle;
#define IMPORT(data) hsa_amd_image_create(gpu, &image, (void *)layout, data, READ_WRITE, &handle)
    if (OK(IMPORT(data)))
        CHECK(is_read_at(PITCH, image, handle, data));
    FAILS(INVALID_ALLOCATION, IMPORT(data + 1));
    scope("tiled");
    layout[5] |= 5 << 20;
    RETURNS(UNSUPPORTED(FORMAT), IMPORT(data));
    layout[5] &= ~(5 << 20);
    scope("another device");
    layout[1]++;
    RETURNS(UNSUPPORTED(FORMAT), IMPORT(data));
}

// Moves a box from memory with its own pitches into one image, on to another, and back out.
static bool passes_through(hsa_ext_image_geometry_t first, hsa_ext_image_geometry_t second,
                           hsa_dim3_t range, uint32_t *memory, hsa_amd_memory_pool_t pool) {
    enum { ROW = 7, SLICE = 40, WORDS = 4 * SLICE };
    static uint32_t before[WORDS], after[WORDS];
    static unsigned seed;
    hsa_ext_image_t from = new_image(words(first), allocate_for_gpus(pool, 4096));
    hsa_ext_image_t to = new_image(words(second), allocate(gpus->coarse, 4096));
    hsa_dim3_t from_size = whole(words(first)).range, to_size = whole(words(second)).range;
    hsa_ext_image_region_t source = {
        {from_size.x - range.x, from_size.y - range.y, from_size.z - range.z}, range};
    hsa_ext_image_region_t target = {{1, to_size.y - range.y, 0}, range};
    fill_pattern(before, sizeof before, ++seed);
    MUST(hsa_memory_copy(memory, before, sizeof before));
    MUST(hsa_ext_image_import(gpu, memory, 4 * ROW, first == GEOMETRY(1DA) ? 0 : 4 * SLICE, from,
                              &source));
    MUST(hsa_ext_image_copy(gpu, from, &source.offset, to, &target.offset, &range));
    MUST(hsa_memory_copy(memory, memset(after, 0, sizeof after), sizeof after));
    MUST(hsa_ext_image_export(gpu, to, memory, 4 * ROW, second == GEOMETRY(1DA) ? 0 : 4 * SLICE,
                              &target));
    MUST(hsa_memory_copy(after, memory, sizeof after));
    for (size_t i = 0; i < WORDS; i++) {
        bool is_inside =
            i % SLICE % ROW < range.x && i % SLICE / ROW < range.y && i / SLICE < range.z;
        if (after[i] != (is_inside ? before[i] : 0))
            return false;
    }
    return true;
}

#define PASSES(first, second, ...)                                                                 \
    passes_through(GEOMETRY(first), GEOMETRY(second), (hsa_dim3_t){__VA_ARGS__}, memory, pool)

CASE(transfers) {
    need_images();
    for (int in_vram = 0; in_vram < 2; in_vram++) {
        hsa_amd_memory_pool_t pool = in_vram ? gpus->coarse : cpus->fine;
        uint32_t *memory = allocate_for_gpus(pool, 4096);
        scope(in_vram ? "VRAM" : "host");
        if (can_be_linear(GEOMETRY(3D))) {
            CHECK(PASSES(3D, 2DA, 3, 2, 2));
            CHECK(PASSES(2D, 3D, 4, 3, 1));
        }
        CHECK(PASSES(2DA, 2DA, 3, 2, 2));
        CHECK(PASSES(1DA, 1DA, 2, 2, 1));
        CHECK(PASSES(1D, 2D, 3, 1, 1));
        CHECK(PASSES(1DB, 1D, 3, 1, 1));
        CHECK(PASSES(2D, 1DB, 3, 1, 1));
    }
}

// Rows in ordinary memory, and more of them than are staged at once.
static bool returns_from_vram(hsa_ext_image_descriptor_t image) {
    size_t bytes = element_count(image) * 4;
    unsigned char *in = malloc(bytes), *out = calloc(1, bytes);
    hsa_ext_image_region_t all = whole(image);
    hsa_ext_image_t handle;
    MUST(hsa_ext_image_create_with_layout(gpu, &image, allocate(gpus->coarse, bytes), READ_WRITE,
                                          LINEAR, 0, 0, &handle));
    // Each row starts with its number.
    fill_pattern(in, bytes, 1);
    for (size_t row = 0; row < bytes / 4 / image.width; row++)
        memcpy(in + row * image.width * 4, &row, sizeof row);
    return !hsa_ext_image_import(gpu, in, 0, 0, handle, &all) &&
           !hsa_ext_image_export(gpu, handle, out, 0, 0, &all) && !memcmp(in, out, bytes);
}

CASE(pageable) {
    need_images();
    hsa_ext_image_descriptor_t array = words(GEOMETRY(2DA)), plane = words(GEOMETRY(2D));
    array.width = plane.width = 16384;
    array.array_size = 17;
    plane.height = 65;
    CHECK(returns_from_vram(array));
    CHECK(returns_from_vram(plane));
}

CASE(srgb_copies) {
    need_images();
    uint32_t *data = allocate_shared(IMAGE_ROOM);
    hsa_ext_image_t plain =
        new_image(small_image(GEOMETRY(2D), TYPE(UNORM_INT8), ORDER(RGBA)), data);
    hsa_ext_image_t srgb =
        new_image(small_image(GEOMETRY(2D), TYPE(UNORM_INT8), ORDER(SRGBA)), data + 1024);
    hsa_dim3_t first = {0}, second = {1, 0, 0}, one = {1, 1, 1};
    data[0] = 0x80ff8000;
    OK(hsa_ext_image_copy(gpu, plain, &first, srgb, &first, &one));
    EQUAL(data[1024], 0x80ffbc00);
    OK(hsa_ext_image_copy(gpu, srgb, &first, plain, &second, &one));
    EQUAL(data[1], 0x80ff8000);
}

#define HAS(name) (table.hsa_ext_##name == dlsym(RTLD_DEFAULT, "hsa_ext_" #name))

static bool has_table(void) {
    hsa_ext_images_1_pfn_t table = {0};
    return !hsa_system_get_extension_table(HSA_EXTENSION_IMAGES, 1, 0, &table) &&
           HAS(image_get_capability) && HAS(image_data_get_info) && HAS(image_create) &&
           HAS(image_destroy) && HAS(image_copy) && HAS(image_import) && HAS(image_export) &&
           HAS(image_clear) && HAS(sampler_create) && HAS(sampler_destroy) &&
           !table.hsa_ext_image_get_capability_with_layout &&
           !hsa_system_get_major_extension_table(HSA_EXTENSION_IMAGES, 1, sizeof table, &table) &&
           HAS(image_get_capability_with_layout) && HAS(image_data_get_info_with_layout) &&
           HAS(image_create_with_layout) && HAS(sampler_create_v2);
}

CASE(limits_and_table) {
    need_images();
    uint32_t sizes[3];
    OK(hsa_amd_image_get_info_max_dim(gpu, HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS, sizes));
    CHECK(sizes[0] == 16384 && sizes[1] == 16384 && sizes[2] == 8192);
    OK(hsa_amd_image_get_info_max_dim(cpu, HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS, sizes));
    EQUAL(sizes[0], 0);
    FAILS(INVALID_ARGUMENT, hsa_amd_image_get_info_max_dim(gpu, HSA_AGENT_INFO_NAME, sizes));
    FAILS(INVALID_ARGUMENT,
          hsa_amd_image_get_info_max_dim(gpu, HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS, NULL));
    CHECK(has_table());
}

CASE(bad_arguments) {
    need_images();
    char *data = allocate_shared(4096);
    hsa_ext_image_descriptor_t good = words(GEOMETRY(2D)), empty = good, tall = good;
    hsa_ext_image_descriptor_t absent = small_image(GEOMETRY(2D), TYPE(FLOAT), ORDER(RGB));
    hsa_ext_image_t image = new_image(good, data), other;
    hsa_ext_image_data_info_t info;
    uint32_t mask = 1;
    empty.width = 0;
    tall.height = 17;
    OK(hsa_ext_image_get_capability(cpu, GEOMETRY(2D), &good.format, &mask));
    EQUAL(mask, 0);
    FAILS(INVALID_AGENT,
          hsa_ext_image_get_capability(NONE(hsa_agent_t), GEOMETRY(2D), &good.format, &mask));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_get_capability(gpu, 8, &good.format, &mask));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_get_capability(gpu, GEOMETRY(2D), NULL, &mask));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_get_capability(gpu, GEOMETRY(2D), &good.format, NULL));
    FAILS(INVALID_ARGUMENT,
          hsa_ext_image_get_capability_with_layout(gpu, GEOMETRY(2D), &good.format, 0, &mask));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_data_get_info(gpu, &good, 0, &info));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_data_get_info(gpu, &good, READ_WRITE, NULL));
    RETURNS(UNSUPPORTED(FORMAT), hsa_ext_image_data_get_info(cpu, &good, READ_WRITE, &info));
    RETURNS(UNSUPPORTED(FORMAT), hsa_ext_image_data_get_info(gpu, &absent, READ_WRITE, &info));
    RETURNS(UNSUPPORTED(SIZE), hsa_ext_image_data_get_info(gpu, &empty, READ_WRITE, &info));
#define CREATE(wanted, data, layout, image)                                                        \
    hsa_ext_image_create_with_layout(gpu, wanted, data, READ_WRITE, layout, PITCH, 0, image)
    FAILS(INVALID_ARGUMENT, CREATE(NULL, data, LINEAR, &other));
    FAILS(INVALID_ARGUMENT, CREATE(&good, NULL, LINEAR, &other));
    FAILS(INVALID_ARGUMENT, CREATE(&good, data + 4, LINEAR, &other));
    FAILS(INVALID_ARGUMENT, CREATE(&good, data, 0, &other));
    FAILS(INVALID_ARGUMENT, CREATE(&good, data, LINEAR, NULL));

    hsa_ext_image_region_t all = whole(good), beyond = {{1, 0, 0}, all.range};
    other = new_image(small_image(GEOMETRY(2D), TYPE(FLOAT), ORDER(R)), data + 2048);
    FAILS(INVALID_ARGUMENT, hsa_ext_image_import(gpu, NULL, 0, 0, image, &all));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_export(gpu, image, data + 2048, 0, 0, NULL));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_clear(gpu, image, NULL, &all));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_clear(gpu, NONE(hsa_ext_image_t), data, &all));
    FAILS(INVALID_ARGUMENT,
          hsa_ext_image_copy(gpu, image, &all.offset, other, &all.offset, &all.range));
    scope("overrun");
    FAILS(INVALID_ARGUMENT, CREATE(&tall, data, LINEAR, &other));
    FAILS(INVALID_ARGUMENT, hsa_ext_image_clear(gpu, image, data, &beyond));
}
