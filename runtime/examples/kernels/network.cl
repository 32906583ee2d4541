#include "ids.h"

// One layer of a neural network. A work-item computes one output of one sample.
kernel void dense(uint inputs, uint rectify, global const float *weights, global const float *biases,
                  global const float *from, global float *to) {
    uint output = global_x(), sample = global_y();
    float sum = biases[output];
    for (uint i = 0; i < inputs; i++)
        sum += weights[output * inputs + i] * from[sample * inputs + i];
    to[sample * __builtin_amdgcn_grid_size_x() + output] = rectify && sum < 0 ? 0 : sum;
}

// The place of each sample's greatest score.
kernel void choose(uint classes, global const float *scores, global uint *choices) {
    global const float *own = scores + global_x() * classes;
    uint best = 0;
    for (uint i = 1; i < classes; i++)
        best = own[i] > own[best] ? i : best;
    choices[global_x()] = best;
}
