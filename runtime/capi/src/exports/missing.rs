//! The functions that only refuse. The attributes and extension queries report their features as
//! absent, so clients that ask first never call them.

use super::prelude::*;

// Sharing with other processes and graphics.
exports! { unsupported:
    hsa_amd_interop_map_buffer
    hsa_amd_interop_unmap_buffer hsa_amd_ipc_memory_attach hsa_amd_ipc_memory_create
    hsa_amd_ipc_memory_detach hsa_amd_ipc_signal_attach hsa_amd_ipc_signal_create
    hsa_amd_portable_close_dmabuf hsa_amd_portable_export_dmabuf hsa_amd_portable_export_dmabuf_v2
}

// Virtual memory.
exports! { unsupported:
    hsa_amd_vmem_address_free hsa_amd_vmem_address_reserve hsa_amd_vmem_address_reserve_align
    hsa_amd_vmem_export_shareable_handle hsa_amd_vmem_get_access
    hsa_amd_vmem_get_alloc_properties_from_handle hsa_amd_vmem_handle_create
    hsa_amd_vmem_handle_release hsa_amd_vmem_import_shareable_handle hsa_amd_vmem_map
    hsa_amd_vmem_retain_alloc_handle hsa_amd_vmem_set_access hsa_amd_vmem_unmap
}
