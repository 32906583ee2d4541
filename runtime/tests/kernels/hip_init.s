// What HIP's -fgpu-allow-device-init adds to each source's metadata: an init kernel that is not exported.
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: _GLOBAL__sub_I_source.hip
    .symbol: _GLOBAL__sub_I_source.hip.kd
    .kind: init
    .kernarg_segment_size: 0
    .kernarg_segment_align: 4
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 32
    .sgpr_count: 0
    .vgpr_count: 0
    .max_flat_workgroup_size: 1024
...
.end_amdgpu_metadata
