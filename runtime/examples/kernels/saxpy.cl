// y = a * x + y, for one element in each work-item. The work-group size is 64.
kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void saxpy(float a, global const float *x, global float *y) {
    uint i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    y[i] += a * x[i];
}
