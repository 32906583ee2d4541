// Where a work-item is in the grid. The packet has the group's size also in a partial group.
static inline unsigned group_size(int axis) {
    return ((constant unsigned short *)__builtin_amdgcn_dispatch_ptr())[2 + axis];
}

static inline unsigned global_x(void) {
    return __builtin_amdgcn_workgroup_id_x() * group_size(0) + __builtin_amdgcn_workitem_id_x();
}

static inline unsigned global_y(void) {
    return __builtin_amdgcn_workgroup_id_y() * group_size(1) + __builtin_amdgcn_workitem_id_y();
}
