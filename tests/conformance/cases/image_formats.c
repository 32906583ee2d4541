// Every geometry with every format: its capabilities, size and descriptor, and that it works.
#include "suite.h"

#include "images.h"

// The channel that each component holds, from the lowest bit.
static const char *const orders[20] = {
    [ORDER(A)] = "a",         [ORDER(R)] = "r",         [ORDER(RG)] = "rg",
    [ORDER(RA)] = "ra",       [ORDER(RGB)] = "bgr",     [ORDER(RGBA)] = "rgba",
    [ORDER(BGRA)] = "bgra",   [ORDER(ARGB)] = "argb",   [ORDER(SRGBA)] = "rgba",
    [ORDER(INTENSITY)] = "r", [ORDER(LUMINANCE)] = "r", [ORDER(DEPTH)] = "r",
};

static const struct {
    enum { SNORM, UNORM, SIGNED, UNSIGNED, FLOAT } number;
    unsigned bits;
} types[16] = {
    {SNORM, 8},     {SNORM, 16},    {UNORM, 8},  {UNORM, 16},  {UNORM, 24},  {UNORM, 5},
    {UNORM, 5},     {UNORM, 10},    {SIGNED, 8}, {SIGNED, 16}, {SIGNED, 32}, {UNSIGNED, 8},
    {UNSIGNED, 16}, {UNSIGNED, 32}, {FLOAT, 16}, {FLOAT, 32},
};

static unsigned width_of(hsa_ext_image_format_t format, size_t component) {
    return types[format.channel_type].bits +
           (format.channel_type == TYPE(UNORM_SHORT_565) && component == 1);
}

// The fifth root by Newton's method, so that the suite needs no maths library.
static double from_srgb(double level) {
    double base = (level + 0.055) / 1.055, root = 1;
    for (int i = 0; i < 30; i++)
        root = (4 * root + base * base / (root * root * root * root)) / 5;
    return level <= 0.04045 ? level / 12.92 : base * base * root;
}

// What a kernel should get from an element, by the specification.
static union colour decode(hsa_ext_image_format_t format, const unsigned char *bytes) {
    unsigned __int128 element = 0;
    memcpy(&element, bytes, element_bytes(format));
    int number = types[format.channel_type].number;
    bool is_integer = number == SIGNED || number == UNSIGNED;
    union colour colour = is_integer ? (union colour){.bits[3] = 1} : (union colour){.real[3] = 1};
    const char *order = orders[format.channel_order];
    if (format.channel_order == ORDER(A) || format.channel_order == ORDER(DEPTH))
        colour.bits[3] = 0;
    for (size_t i = 0; order[i]; i++) {
        unsigned width = width_of(format, i), top = -1u >> (32 - width);
        uint32_t bits = element & top;
        int32_t with_sign = (int32_t)(bits << (32 - width)) >> (32 - width);
        size_t channel = strchr("rgba", order[i]) - "rgba";
        element >>= width;
        if (number == SNORM)
            colour.real[channel] = (double)with_sign / (top / 2);
        else if (number == UNORM && format.channel_order == ORDER(SRGBA) && channel < 3)
            colour.real[channel] = from_srgb(bits / 255.0);
        else if (number == UNORM)
            colour.real[channel] = (double)bits / top;
        else if (number == FLOAT && width == 16) {
            colour.bits[channel] = bits >> 15 << 31 | (bits & 0x7fff) << 13;
            colour.real[channel] *= 0x1p112f;
        } else
            colour.bits[channel] = number == SIGNED ? with_sign : bits;
    }
    if (format.channel_order == ORDER(LUMINANCE) || format.channel_order == ORDER(INTENSITY))
        colour.bits[1] = colour.bits[2] = colour.bits[0];
    if (format.channel_order == ORDER(INTENSITY))
        colour.bits[3] = colour.bits[0];
    return colour;
}

static bool is_close(hsa_ext_image_format_t format, union colour found, union colour expected) {
    int number = types[format.channel_type].number;
    // A card's sRGB table is coarser than its other conversions.
    float slack = format.channel_order == ORDER(SRGBA) ? 1e-3 : 1e-6;
    for (int i = 0; i < 4; i++)
        if (number <= UNORM ? !(__builtin_fabsf(found.real[i] - expected.real[i]) < slack)
                            : found.bits[i] != expected.bits[i])
            return false;
    return true;
}

static unsigned char *device, *host, *packed, *exported;

// Imports into one image, has a kernel read it and write another, then clears a part and exports.
static const char *exercise(hsa_ext_image_descriptor_t image, bool is_writable) {
    static unsigned seed;
    size_t bytes = element_bytes(image.format), count = element_count(image),
           row = image.width * bytes;
    fill_pattern(packed, count * bytes, ++seed);
    // This leaves no NaN, no least signed number and no bit that the format ignores.
    for (size_t i = 0; i < count * bytes; i++) {
        bool is_padded = image.format.channel_order == ORDER(RGB) && i % bytes == bytes - 1;
        packed[i] = (packed[i] & (is_padded ? 0x3f : 0xbf)) | 1;
    }
    hsa_ext_image_t from = new_image(image, device), to = new_image(image, host);
    hsa_ext_image_region_t all = whole(image), part = all;
    MUST(hsa_ext_image_import(gpu, packed, 0, 0, from, &all));
    const union colour *found = run_transfer(image, from, is_writable ? to : NONE(hsa_ext_image_t));
    for (size_t i = 0; i < count; i++) {
        union colour expected = decode(image.format, packed + i * bytes);
        if (!is_close(image.format, found[i], expected))
            return "the kernel read a wrong colour";
        unsigned char *written = host + i / image.width * pitch_of(image) + i % image.width * bytes;
        if (is_writable && !is_close(image.format, decode(image.format, written), expected))
            return "the kernel wrote a wrong element";
    }

    union colour first = decode(image.format, packed);
    part.offset.x = 2;
    part.range.x = 2;
    MUST(hsa_ext_image_clear(gpu, from, &first, &part));
    MUST(hsa_ext_image_export(gpu, from, exported, row, 0, &all));
    for (size_t i = 0; i < count; i++)
        if (memcmp(exported + i * bytes, packed + (i % image.width / 2 == 1 ? 0 : i * bytes),
                   bytes))
            return "a wrong element was cleared or exported";
    MUST(hsa_ext_image_destroy(gpu, from));
    MUST(hsa_ext_image_destroy(gpu, to));
    return NULL;
}

static bool show_descriptor(hsa_ext_image_descriptor_t image, uint32_t mask) {
    hsa_ext_image_data_info_t info;
    MUST(hsa_ext_image_data_get_info_with_layout(gpu, &image, READ_WRITE, LINEAR, pitch_of(image),
                                                 0, &info));
    hsa_ext_image_t handle = new_image(image, device);
    show("can %#x, %zu bytes at %zu, %s", mask, info.size, info.alignment,
         descriptor_text(image, handle, device));
    return !hsa_ext_image_destroy(gpu, handle);
}

static bool show_problem(const char *problem) {
    return problem ? show_failure(problem, "works") : show("works");
}

CASE(all) {
    need_images();
    device = allocate(gpus->coarse, IMAGE_ROOM);
    host = allocate_shared(IMAGE_ROOM), packed = allocate_shared(4096),
    exported = allocate_shared(4096);
    unsigned formats = 0;
    for (uint32_t each = 0; each < 8 * COUNT(orders) * COUNT(types); each++) {
        uint32_t geometry = each / 320, order = each / 16 % 20, type = each % 16, mask, with_layout;
        hsa_ext_image_descriptor_t image = small_image(geometry, type, order);
        MUST(hsa_ext_image_get_capability(gpu, geometry, &image.format, &mask));
        MUST(hsa_ext_image_get_capability_with_layout(gpu, geometry, &image.format, LINEAR,
                                                      &with_layout));
        REQUIRE(mask == with_layout);
        if (!mask)
            continue;
        formats++;
        if (!can_be_linear(geometry))
            continue;
        scope("%s, order %u, type %u", geometry_names[geometry], order, type);
        STEP("descriptor", show_descriptor(image, mask));
        STEP("use", show_problem(exercise(image, mask & HSA_EXT_IMAGE_CAPABILITY_WRITE_ONLY)));
    }
    scope("all");
    EQUAL(formats, 517);
}
