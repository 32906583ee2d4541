// Versions 1.15 to 1.39 of AMD's interface, which the installed headers lack. The layouts and numbers
// are AMD's. The names of types and constants are the suite's, so newer headers would not clash.
#pragma once

#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ext_image.h>

enum { XNACK_DISABLED = 48, RESOURCE_NOT_READY = 50, SHUTDOWN_EVENT = 3 };

enum { SYSTEM_FABRIC_HANDLES = 0x209, SYSTEM_HOST_DMABUFS, POOL_SIGNAL_CAPABLE = 19 };

enum {
    AGENT_IMAGE_SUPPORT = 0x300d,
    AGENT_PM4_EMULATION = 0xa119,
    AGENT_LUID,
    AGENT_EXPERT_SCHEDULING,
    AGENT_CUID,
    AGENT_MOST_GROUPS,
    AGENT_CLUSTERS_BY_AXIS,
    AGENT_MOST_CLUSTERS,
    AGENT_CLUSTER_BY_AXIS,
    AGENT_LARGEST_CLUSTER,
    AGENT_GROUPS_BY_AXIS,
    AGENT_PREFETCH_REGIONS,
    AGENT_HOST_DMABUFS,
    AGENT_PERSISTING_CACHE,
    AGENT_LARGEST_PERSISTING_CACHE,
    AGENT_STORES_NEED_FLUSH,
    AGENT_HOST_ATOMICS,
};

enum {
    QUEUE_USE_COUNT = 2,
    QUEUE_HARDWARE_ID,
    QUEUE_METADATA_DISPATCH_MAJOR,
    QUEUE_METADATA_DISPATCH_MINOR,
    QUEUE_METADATA_BARRIER_MAJOR,
    QUEUE_METADATA_BARRIER_MINOR,
    QUEUE_METADATA_RING,
    QUEUE_PROPERTIES,
    QUEUE_HAS_FAULTED,
    QUEUE_FAULT_ADDRESS,
    QUEUE_FAULT_REASON,
    QUEUE_ENGINE,
    QUEUE_SDMA_ENGINE,
    QUEUE_READ_POINTER,
    QUEUE_WRITE_POINTER,
};

enum { COMPUTE_ENGINE, SDMA_ENGINE, AI_ENGINE };
enum { RING_IN_VRAM = 1, STRUCT_IN_VRAM = 2 };

struct queue_descriptor {
    uint16_t version, flags;
    uint8_t engine, reserved_header[3];
    uint32_t ring_bytes, priority;
    void (*callback)(hsa_status_t, hsa_queue_t *, void *);
    void *data;
    hsa_queue_t *queue;
    union {
        struct {
            const uint32_t *cu_mask;
            uint32_t type, private_bytes, cu_mask_bits, reserved_compute[3];
        };
        struct {
            uint32_t sdma_engine, reserved_sdma[7];
        };
    };
    uint32_t traffic_class;
    uint8_t reserved[20];
};

// A compute queue of 64 packets.
#define QUEUE_DESCRIPTOR(...)                                                                      \
    ((struct queue_descriptor){                                                                    \
        .version = 1, .ring_bytes = 4096, .priority = HSA_AMD_QUEUE_PRIORITY_NORMAL, __VA_ARGS__})

enum { COPY_LINEAR, COPY_BROADCAST, COPY_SWAP, COPY_INDIRECT_SOURCE, COPY_BOXES = 6 };

struct copy_corner {
    hsa_pitched_ptr_t memory;
    hsa_dim3_t offset;
};

// With entries, the members that say so are lists.
struct copy_job {
    uint16_t version, type, entries, traffic_class;
    hsa_signal_t done;
    void *from_or_list;
    hsa_agent_t from_agent;
    union {
        hsa_agent_t to_agent, *to_agents;
    };
    void *to_or_list;
    union {
        size_t size, *sizes;
        hsa_dim3_t *ranges;
    };
    size_t second_size;
    uint64_t wait[4], signal[3], reserved;
};

struct image_with_levels {
    hsa_ext_image_descriptor_t image;
    size_t levels;
};

enum { NEAREST_LEVEL, BLENDED_LEVELS, FIRST_LEVEL };

struct sampler_v3 {
    uint32_t coordinates, filter, level_filter, addressing[3], anisotropy;
};

enum { POINTER_RESERVED = 5, POINTER_VIRTUAL, POINTER_MANAGED };
enum { IS_EXECUTABLE = 1, IS_NOT_PAGED = 4, IS_HOST_ACCESSIBLE = 16 };

struct longer_pointer_info {
    hsa_amd_pointer_info_t older;
    uint32_t allocation_flags;
};

struct physical_info {
    size_t size, bytes;
    hsa_agent_t agent;
};

struct fabric_handle {
    uint8_t bytes[16];
};

struct semaphore_descriptor {
    uint32_t type;
    union {
        void *handle;
        int fd;
    };
};

hsa_status_t hsa_amd_queue_create(hsa_agent_t agent, struct queue_descriptor *descriptors,
                                  uint32_t count);
hsa_status_t hsa_amd_counted_queue_acquire(hsa_agent_t agent, hsa_queue_type_t type,
                                           hsa_amd_queue_priority_t priority,
                                           void (*callback)(hsa_status_t, hsa_queue_t *, void *),
                                           void *data, uint64_t flags, hsa_queue_t **queue);
hsa_status_t hsa_amd_counted_queue_release(hsa_queue_t *queue);
hsa_status_t hsa_amd_memory_async_batch_copy(const struct copy_job *jobs, uint32_t count,
                                             uint32_t num_dep_signals,
                                             const hsa_signal_t *dep_signals);
hsa_status_t hsa_amd_agent_preload(hsa_agent_t agent, uint64_t flags);
hsa_status_t hsa_amd_agent_set_attribute(hsa_agent_t agent, hsa_agent_info_t attribute, void *value);
hsa_status_t hsa_amd_enable_high_precision_timestamps(void);
hsa_status_t hsa_amd_signal_get_event_id(hsa_signal_t signal, uint32_t *event_id);
hsa_status_t hsa_amd_signal_batch_create(uint32_t count, const hsa_signal_value_t *values,
                                         uint32_t num_consumers, const hsa_agent_t *consumers,
                                         uint64_t attributes, hsa_amd_memory_pool_t pool,
                                         uint64_t *batch, hsa_signal_t *signals);
hsa_status_t hsa_amd_signal_batch_destroy(uint64_t batch);
hsa_status_t hsa_amd_svm_discard_batch_async(void **addresses, size_t *sizes, uint32_t count,
                                             uint32_t num_dep_signals,
                                             const hsa_signal_t *dep_signals,
                                             hsa_signal_t completion_signal);
hsa_status_t hsa_amd_svm_discard_and_prefetch_batch_async(
    void **addresses, size_t *sizes, uint32_t count, const hsa_agent_t *agents, uint32_t num_agents,
    uint32_t num_dep_signals, const hsa_signal_t *dep_signals, hsa_signal_t completion_signal);
hsa_status_t hsa_amd_vmem_get_vmem_info(hsa_amd_vmem_alloc_handle_t memory,
                                        struct physical_info *info);
hsa_status_t hsa_amd_vmem_export_fabric_handle(struct fabric_handle *fabric_handle,
                                               hsa_amd_vmem_alloc_handle_t memory, uint64_t flags);
hsa_status_t hsa_amd_vmem_import_fabric_handle(struct fabric_handle fabric_handle,
                                               hsa_amd_vmem_alloc_handle_t *memory);
hsa_status_t hsa_amd_interop_map_buffer_with_size(uint32_t num_agents, hsa_agent_t *agents,
                                                  int interop_handle, uint32_t flags,
                                                  size_t size_hint, size_t *size, void **ptr,
                                                  size_t *metadata_size, const void **metadata);
hsa_status_t hsa_amd_external_semaphore_handle_open(hsa_agent_t agent,
                                                    const struct semaphore_descriptor *descriptor,
                                                    uint64_t *semaphore);
hsa_status_t hsa_amd_external_semaphore_handle_close(uint64_t semaphore);
hsa_status_t hsa_amd_queue_signal_external_semaphore(hsa_queue_t *queue, uint64_t semaphore,
                                                     uint64_t value);
hsa_status_t hsa_amd_queue_wait_external_semaphore(hsa_queue_t *queue, uint64_t semaphore,
                                                   uint64_t value);
hsa_status_t hsa_ext_image_data_get_info_v2(hsa_agent_t agent,
                                            const struct image_with_levels *image_descriptor,
                                            hsa_access_permission_t access_permission,
                                            hsa_ext_image_data_info_t *image_data_info);
hsa_status_t hsa_ext_image_create_v2(hsa_agent_t agent,
                                     const struct image_with_levels *image_descriptor,
                                     const void *image_data,
                                     hsa_access_permission_t access_permission,
                                     hsa_ext_image_t *image);
hsa_status_t hsa_amd_image_create_v2(hsa_agent_t agent,
                                     const struct image_with_levels *image_descriptor,
                                     const hsa_amd_image_descriptor_t *image_layout,
                                     const void *image_data,
                                     hsa_access_permission_t access_permission,
                                     hsa_ext_image_t *image);
hsa_status_t hsa_ext_image_destroy_v2(hsa_agent_t agent, hsa_ext_image_t image);
hsa_status_t hsa_ext_image_mipmap_array_get_level(hsa_agent_t agent, const hsa_ext_image_t *whole,
                                                  uint32_t level,
                                                  const struct image_with_levels *image_descriptor,
                                                  hsa_ext_image_t *view);
hsa_status_t hsa_ext_sampler_create_v3(hsa_agent_t agent, const struct sampler_v3 *descriptor,
                                       hsa_ext_sampler_t *sampler);

// Importing this name would mark the program as one with the newer hsa_ext_sampler_descriptor_v2_t,
// which the installed headers do not give it.
#define CREATE_IMAGE_V2                                                                            \
    ((typeof(hsa_ext_image_create_v2) *)dlsym(RTLD_DEFAULT, "hsa_ext_image_create_v2"))
