// OpenCL C records the types of parameters, and `restrict` makes it record their use.
kernel void scale(float factor, global const float *restrict from, global float *restrict to) {
    *to = *from * factor;
}
