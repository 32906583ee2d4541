#include "suite.h"

#include "images.h"

const char *const geometry_names[8] = {"1D",  "2D",  "3D",      "1DA",
                                       "2DA", "1DB", "2DDEPTH", "2DADEPTH"};

static bool has_linear_layout(hsa_ext_image_geometry_t geometry) {
    hsa_ext_image_descriptor_t image = small_image(geometry, TYPE(FLOAT), ORDER(DEPTH));
    hsa_ext_image_data_info_t info;
    return !hsa_ext_image_data_get_info_with_layout(gpu, &image, READ_WRITE, LINEAR, PITCH, 0,
                                                    &info);
}

// Asked once, in a step, since the question aborts some builds of ROCr.
static bool has_linear_3d;

void need_images(void) {
    uint32_t handles = agent_number(gpu, HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES);
    SHOW(handles);
    if (!handles)
        exit(end_report());
    has_linear_3d = CHECK(has_linear_layout(GEOMETRY(3D)));
}

bool can_be_linear(hsa_ext_image_geometry_t geometry) {
    return geometry == GEOMETRY(3D) ? has_linear_3d : has_linear_layout(geometry);
}

hsa_ext_image_descriptor_t small_image(hsa_ext_image_geometry_t geometry, uint32_t type,
                                       uint32_t order) {
    // The height, depth and layers.
    static const size_t sizes[8][3] = {{0, 0, 0}, {4, 0, 0}, {4, 3, 0}, {0, 0, 3},
                                       {4, 0, 3}, {0, 0, 0}, {4, 0, 0}, {4, 0, 3}};
    const size_t *size = sizes[geometry];
    hsa_ext_image_format_t format = {type, order};
    // gfx12 works out such an image's pitch from its width, in steps of 128 bytes (L8).
    bool is_wide = !strncmp(gpus->target, "gfx12", 5) && size[0] && size[1] + size[2];
    size_t width = is_wide ? 128 / element_bytes(format) + 1 : 5;
    return (hsa_ext_image_descriptor_t){geometry, width, size[0], size[1], size[2], format};
}

size_t element_bytes(hsa_ext_image_format_t format) {
    static const size_t bytes[16] = {1, 2, 1, 2, 3, 2, 2, 4, 1, 2, 4, 1, 2, 4, 2, 4};
    static const size_t more_components[20] = {
        [ORDER(RG)] = 1,   [ORDER(RA)] = 1,   [ORDER(RGBA)] = 3,
        [ORDER(BGRA)] = 3, [ORDER(ARGB)] = 3, [ORDER(SRGBA)] = 3,
    };
    return bytes[format.channel_type] * (1 + more_components[format.channel_order]);
}

size_t pitch_of(hsa_ext_image_descriptor_t image) {
    bool is_long = !strncmp(gpus->target, "gfx8", 4) && image.geometry == GEOMETRY(1DA);
    return is_long && element_bytes(image.format) > 4 ? 4 * PITCH : PITCH;
}

hsa_ext_image_region_t whole(hsa_ext_image_descriptor_t image) {
    uint32_t slices = image.depth + image.array_size ?: 1;
    hsa_dim3_t flat = {image.width, slices, 1}, box = {image.width, image.height, slices};
    return (hsa_ext_image_region_t){.range = image.height ? box : flat};
}

size_t element_count(hsa_ext_image_descriptor_t image) {
    hsa_dim3_t range = whole(image).range;
    return range.x * range.y * range.z;
}

hsa_ext_image_t new_image(hsa_ext_image_descriptor_t image, void *data) {
    hsa_ext_image_t handle;
    MUST(hsa_ext_image_create_with_layout(gpu, &image, data, READ_WRITE, LINEAR, pitch_of(image), 0,
                                          &handle));
    return handle;
}

const char *descriptor_text(hsa_ext_image_descriptor_t image, hsa_ext_image_t handle, void *data) {
    static char text[12 * 9];
    uint32_t words[12];
    memcpy(words, (void *)handle.handle, sizeof words);
    uint64_t address = (uint64_t)data >> (image.geometry == GEOMETRY(1DB) ? 0 : 8);
    words[0] ^= address;
    words[1] ^= address >> 32;
    char *end = text;
    for (size_t i = 0; i < COUNT(words); i++)
        end += sprintf(end, i ? " %x" : "%x", words[i]);
    return text;
}

static const union colour *run_job(bool samples, uint32_t geometry, const struct job *job,
                                   uint32_t items) {
    static hsa_queue_t *queue;
    static hsa_kernel_dispatch_packet_t packets[2];
    static union colour *results;
    static struct job *shared;
    if (!queue) {
        hsa_executable_t executable = load(gpus, "images");
        queue = new_queue(gpu);
        results = allocate_shared(IMAGE_ROOM);
        shared = allocate_shared(4096);
        packets[0] = dispatch_packet(executable, gpu, "transfer", results, shared, 0);
        packets[1] = dispatch_packet(executable, gpu, "sample", results, shared, 0);
    }
    hsa_kernel_dispatch_packet_t packet = packets[samples];
    *shared = *job;
    memset(results, 0xa5, items * sizeof *results);
    ((uint64_t *)packet.kernarg_address)[2] = geometry;
    packet.grid_size_x = items;
    packet.workgroup_size_x = items < 64 ? items : 64;
    hsa_signal_store_relaxed(packet.completion_signal, 1);
    REQUIRE(run(queue, packet));
    return results;
}

const union colour *run_transfer(hsa_ext_image_descriptor_t image, hsa_ext_image_t from,
                                 hsa_ext_image_t to) {
    struct job job = {from, to, .width = image.width, .height = whole(image).range.y};
    return run_job(false, image.geometry, &job, element_count(image));
}

const union colour *run_sample(hsa_ext_image_descriptor_t image, const struct job *job) {
    return run_job(true, image.geometry, job, COUNT(job->points));
}
