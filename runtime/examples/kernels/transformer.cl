// A transformer's steps for one token. They are written to be read, and not to be fast.
#include "ids.h"

#define HEAD 8

kernel void embed(uint token, uint position, global const float *tokens, global const float *positions,
                  global float *x) {
    uint i = global_x(), width = __builtin_amdgcn_grid_size_x();
    x[i] = tokens[token * width + i] + positions[position * width + i];
}

// Scales `x` to a root mean square of one.
kernel void normalize(global const float *x, global float *out) {
    uint width = __builtin_amdgcn_grid_size_x();
    float squares = 0;
    for (uint i = 0; i < width; i++)
        squares += x[i] * x[i];
    out[global_x()] = x[global_x()] * __builtin_amdgcn_rsqf(squares / width + 1e-5f);
}

// A matrix times `x`, plus `residual` unless that is null. The residual may be `out` itself.
kernel void project(uint inputs, uint rectify, global const float *matrix, global const float *x,
                    global const float *residual, global float *out) {
    uint row = global_x();
    float sum = residual ? residual[row] : 0;
    for (uint i = 0; i < inputs; i++)
        sum += matrix[row * inputs + i] * x[i];
    out[row] = rectify && sum < 0 ? 0 : sum;
}

// `cache` has a row of keys and a row of values for each of `length` positions.
kernel void attend(uint length, global const float *query, global const float *cache, global float *out) {
    uint i = global_x(), head = i / HEAD * HEAD, width = __builtin_amdgcn_grid_size_x();
    float total = 0, sum = 0;
    for (uint position = 0; position < length; position++) {
        global const float *keys = cache + 2 * position * width;
        float score = 0;
        for (uint j = head; j < head + HEAD; j++)
            score += query[j] * keys[j];
        float weight = __builtin_amdgcn_exp2f(score / HEAD);
        total += weight;
        sum += weight * keys[width + i];
    }
    out[i] = sum / total;
}
