#include "ids.h"

// The five-point Laplacian on a square that is zero outside.
kernel void laplacian(global const double *from, global double *to) {
    uint x = global_x(), y = global_y(), side = __builtin_amdgcn_grid_size_x(), i = y * side + x;
    to[i] = 4 * from[i] - (x > 0 ? from[i - 1] : 0) - (x + 1 < side ? from[i + 1] : 0) -
            (y > 0 ? from[i - side] : 0) - (y + 1 < side ? from[i + side] : 0);
}

// y = a * x + b * y
kernel void combine(double a, global const double *x, double b, global double *y) {
    y[global_x()] = a * x[global_x()] + b * y[global_x()];
}

// Each group adds up its products. Its size is a power of two, and divides the grid.
kernel void dot(global const double *x, global const double *y, local double *sums,
                global double *parts) {
    uint lane = __builtin_amdgcn_workitem_id_x();
    sums[lane] = x[global_x()] * y[global_x()];
    for (uint step = group_size(0) / 2; step > 0; step /= 2) {
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        __builtin_amdgcn_s_barrier();
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
        if (lane < step)
            sums[lane] += sums[lane + step];
    }
    if (lane == 0)
        parts[__builtin_amdgcn_workgroup_id_x()] = sums[0];
}
