// The kernel of work.cl, with 1 KiB of scratch for each work-item.
kernel void work(float a, global const float *x, global float *y, uint count) {
    volatile float kept[256];
    uint i = __builtin_amdgcn_workitem_id_x();
    kept[count % 256] = a;
    if (i < count)
        y[i] += kept[count % 256] * x[i];
}
