// Images whose handles or memory are not what they should be.
#include "suite.h"

static const hsa_ext_image_descriptor_t plane = {HSA_EXT_IMAGE_GEOMETRY_2D, 8, 2};
static const hsa_ext_image_region_t all = {.range = {8, 2, 1}};

static hsa_ext_image_t new_image(void *data) {
    hsa_ext_image_t image;
    OK(hsa_ext_image_create(gpus->handle, &plane, data, HSA_ACCESS_PERMISSION_RW, &image));
    return image;
}

CASE(an_images_handle_is_not_reused_soon, "gfx1100") {
    start();
    void *data = allocate(gpus, 4096);
    uint64_t handles[1000];
    for (size_t made = 0; made < COUNT(handles); made++) {
        hsa_ext_image_t image = new_image(data);
        CHECK_EACH(made < 128 ? made : 128, handles[made - 1 - i] != image.handle, true);
        handles[made] = image.handle;
        OK(hsa_ext_image_destroy(gpus->handle, image));
    }
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

CASE(image_transfers_spare_read_only_and_unmapped_memory, "gfx1100") {
    enum { BYTES = 2 << 20 };
    start();
    hsa_agent_t gpu = gpus->handle;
    hsa_amd_vmem_alloc_handle_t memory;
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RO, gpu};
    void *fixed;
    OK(hsa_amd_vmem_address_reserve(&fixed, BYTES, 0, 0));
    OK(hsa_amd_vmem_handle_create(gpus->pool, BYTES, MEMORY_TYPE_NONE, 0, &memory));
    OK(hsa_amd_vmem_map(fixed, BYTES, 0, memory, 0));
    OK(hsa_amd_vmem_set_access(fixed, BYTES, &access, 1));
    hsa_ext_image_t image = new_image(fixed), other = new_image(allocate(gpus, 4096));
    uint32_t words[4] = {0};
    const hsa_status_t refused = HSA_STATUS_ERROR_INVALID_ARGUMENT;
    OK(hsa_ext_image_copy(gpu, image, &all.offset, other, &all.offset, &all.range));
    EXPECT(hsa_ext_image_copy(gpu, other, &all.offset, image, &all.offset, &all.range), refused);
    EXPECT(hsa_ext_image_clear(gpu, image, words, &all), refused);
    EXPECT(hsa_ext_image_import(gpu, words, 0, 0, image, &all), refused);
    EXPECT(hsa_ext_image_export(gpu, other, fixed, 0, 0, &all), refused);
    EXPECT(hsa_ext_image_export(gpu, other, words, SIZE_MAX, 0, &all), refused);
    OK(hsa_amd_vmem_unmap(fixed, BYTES));
    EXPECT(hsa_ext_image_export(gpu, image, words, 0, 0, &all), refused);
    expect_everything_works();
}
