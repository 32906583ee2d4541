// Buffers as descriptors: exporting them, and mapping those of a graphics driver.
#include "suite.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

static bool reads_pattern(const void *memory, size_t size, unsigned seed) {
    void *bytes = allocate_shared(size);
    return copies(bytes, cpu, memory, gpu, size) && has_pattern(bytes, size, seed);
}

CASE(export) {
    const size_t size = 20000;
    allocate(gpus->coarse, 4096);
    char *memory = allocate(gpus->coarse, size), *bytes = allocate_shared(size);
    int fd = -1;
    uint64_t offset = 0;
    FAILS(INVALID_ARGUMENT, hsa_amd_portable_export_dmabuf(NULL, size, &fd, &offset));
    FAILS(INVALID_ARGUMENT, hsa_amd_portable_export_dmabuf(memory, 0, &fd, &offset));
    FAILS(INVALID_ARGUMENT, hsa_amd_portable_export_dmabuf(memory, size, NULL, &offset));
    FAILS(INVALID_ARGUMENT, hsa_amd_portable_export_dmabuf(memory, size, &fd, NULL));
    FAILS(INVALID_ALLOCATION, hsa_amd_portable_export_dmabuf(memory, 1 << 20, &fd, &offset));
    FAILS(INVALID_ALLOCATION, hsa_amd_portable_export_dmabuf(zeroed_memory, 8, &fd, &offset));
    FAILS(INVALID_AGENT, hsa_amd_portable_export_dmabuf(bytes, size, &fd, &offset));
    FAILS(RESOURCE_FREE, hsa_amd_portable_close_dmabuf(fd));
    if (!OBSERVE(hsa_amd_portable_export_dmabuf(memory + 100, size - 100, &fd, &offset)))
        return;
    CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC && offset % 4096 == 100);
    SHOW(lseek(fd, 0, SEEK_END));

    char *mapped;
    size_t whole;
    fill_pattern(bytes, size - 100, 1);
    MUST(hsa_memory_copy(memory + 100, bytes, size - 100));
    OK(hsa_amd_interop_map_buffer(1, &gpu, fd, 0, &whole, (void **)&mapped, NULL, NULL));
    CHECK(whole == lseek(fd, 0, SEEK_END));
    OK(hsa_amd_portable_close_dmabuf(fd));
    CHECK(fcntl(fd, F_GETFD) < 0);
    OK(hsa_amd_memory_pool_free(memory));
    CHECK(reads_pattern(mapped + offset, size - 100, 1));
    OK(hsa_amd_interop_unmap_buffer(mapped));
}

CASE(export_for_a_pcie_device) {
    void *memory = allocate(gpus->coarse, 4096);
    int fd;
    uint64_t offset;
    if (OBSERVE(hsa_amd_portable_export_dmabuf_v2(memory, 4096, &fd, &offset, HSA_AMD_DMABUF_MAPPING_TYPE_PCIE)))
        OK(hsa_amd_portable_close_dmabuf(fd));
}

// VRAM with a pattern and with metadata, made through a render node as Mesa does.
static int graphics_buffer(size_t size, uint32_t metadata_size) {
    const uint64_t vram = 4, cpu_access = 1;
    int render = open("/dev/dri/renderD128", O_RDWR);
    uint64_t create[4] = {size, 4096, vram, cpu_access};
    REQUIRE(!ioctl(render, _IOWR('d', 0x40, create), create));
    uint32_t handle = create[0];
    uint64_t offset = handle;
    REQUIRE(!ioctl(render, _IOWR('d', 0x41, offset), &offset));
    fill_pattern(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, render, offset), size, 2);
    struct {
        uint32_t handle, set;
        uint64_t flags, tiling;
        uint32_t size, data[64];
    } metadata = {handle, 1, 0, 0, metadata_size};
    fill_pattern(metadata.data, metadata_size, 3);
    REQUIRE(!ioctl(render, _IOWR('d', 0x46, metadata), &metadata));
    uint32_t export[3] = {handle, O_CLOEXEC | O_RDWR};
    REQUIRE(!ioctl(render, _IOWR('d', 0x2d, export), export));
    return export[2];
}

// On a card, the first render node need not be the first GPU's.
CASE_WITH(EMULATED, graphics) {
    for (uint32_t metadata_size = 0; metadata_size <= 80; metadata_size += 40) {
        scope("%u bytes of metadata", metadata_size);
        int fd = graphics_buffer(3 * 4096, metadata_size);
        size_t size, found_size;
        const void *metadata;
        uint32_t *memory;
        if (!OK(hsa_amd_interop_map_buffer(1, &gpu, fd, 0, &size, (void **)&memory, &found_size, &metadata)))
            continue;
        CHECK(close(fd) == 0);
        CHECK(size == 3 * 4096 && found_size == metadata_size && has_pattern(metadata, found_size, 3));
        // Images need this.
        CHECK((uintptr_t)memory % (256 << 10) == 0);
        CHECK(reads_pattern(memory, size, 2));
        CHECK(adds(new_queue(gpu), gpus, memory, memory + 64));
        hsa_amd_pointer_info_t info = {.size = sizeof info};
        OK(hsa_amd_pointer_info(memory + 1, &info, NULL, NULL, NULL));
        EQUAL(info.type, HSA_EXT_POINTER_TYPE_GRAPHICS);
        CHECK(info.agentBaseAddress == memory && info.sizeInBytes == size);
        CHECK(info.agentOwner.handle == gpu.handle);
        OK(hsa_amd_interop_unmap_buffer(memory));
        OK(hsa_amd_pointer_info(memory, &info, NULL, NULL, NULL));
        EQUAL(info.type, HSA_EXT_POINTER_TYPE_UNKNOWN);
    }
}

CASE_WITH(EMULATED, graphics_arguments) {
    int fd = graphics_buffer(4096, 0), other = open("/dev/null", O_RDONLY);
    size_t size;
    void *memory;
    FAILS(INVALID_ARGUMENT, hsa_amd_interop_map_buffer(0, &gpu, fd, 0, &size, &memory, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_interop_map_buffer(1, NULL, fd, 0, &size, &memory, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_interop_map_buffer(1, &gpu, fd, 1, &size, &memory, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_interop_map_buffer(1, &gpu, fd, 0, NULL, &memory, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_interop_map_buffer(1, &gpu, fd, 0, &size, NULL, NULL, NULL));
    FAILS(INVALID_AGENT, hsa_amd_interop_map_buffer(1, &NONE(hsa_agent_t), fd, 0, &size, &memory, NULL, NULL));
    REFUSED(hsa_amd_interop_map_buffer(1, &gpu, other, 0, &size, &memory, NULL, NULL));
    REFUSED(hsa_amd_interop_map_buffer(1, &gpu, -1, 0, &size, &memory, NULL, NULL));
    OBSERVE(hsa_amd_interop_unmap_buffer(NULL));
    OBSERVE(hsa_amd_interop_unmap_buffer(zeroed_memory));
}
