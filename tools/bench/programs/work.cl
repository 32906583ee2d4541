kernel void work(float a, global const float *x, global float *y, uint count) {
    uint i = __builtin_amdgcn_workitem_id_x();
    if (i < count)
        y[i] += a * x[i];
}
