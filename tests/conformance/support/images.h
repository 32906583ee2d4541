// Small images, and the kernels of kernels/images.c.
#pragma once

#include <hsa/hsa_ext_image.h>

#define GEOMETRY(name) HSA_EXT_IMAGE_GEOMETRY_##name
#define TYPE(name) HSA_EXT_IMAGE_CHANNEL_TYPE_##name
#define ORDER(name) HSA_EXT_IMAGE_CHANNEL_ORDER_##name
#define UNSUPPORTED(what) HSA_EXT_STATUS_ERROR_IMAGE_##what##_UNSUPPORTED
#define LINEAR HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR
#define READ_WRITE HSA_ACCESS_PERMISSION_RW

enum { PITCH = 256, IMAGE_ROOM = 65536 };

extern const char *const geometry_names[8];

// Ends the case if the first GPU has no images.
void need_images(void);
// Whether the runtime has the linear layout for a geometry. `need_images` has checked that it does.
bool can_be_linear(hsa_ext_image_geometry_t geometry);

// At least five elements wide, and of a shape whose rows the GPU can have at `pitch_of`.
hsa_ext_image_descriptor_t small_image(hsa_ext_image_geometry_t geometry, uint32_t type,
                                       uint32_t order);
// All of an image. Its rows, in every slice, lie one after another.
hsa_ext_image_region_t whole(hsa_ext_image_descriptor_t image);
size_t element_bytes(hsa_ext_image_format_t format);
// PITCH, but for some 1D arrays on gfx8.
size_t pitch_of(hsa_ext_image_descriptor_t image);
size_t element_count(hsa_ext_image_descriptor_t image);
hsa_ext_image_t new_image(hsa_ext_image_descriptor_t image, void *data);
// The descriptor's words, with `data` taken out of its address.
const char *descriptor_text(hsa_ext_image_descriptor_t image, hsa_ext_image_t handle, void *data);

struct job {
    hsa_ext_image_t from, to;
    hsa_ext_sampler_t sampler;
    uint32_t width, height;
    float points[64][3];
};

// A kernel's result for one work-item. It has integers if the image has.
union colour {
    float real[4];
    uint32_t bits[4];
};

// Each returns the work-items' results. One has a work-item for each element, and one for each
// point.
const union colour *run_transfer(hsa_ext_image_descriptor_t image, hsa_ext_image_t from,
                                 hsa_ext_image_t to);
const union colour *run_sample(hsa_ext_image_descriptor_t image, const struct job *job);
