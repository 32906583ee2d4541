#pragma once

#pragma omp declare target
long weigh(const int *values, int count);
#pragma omp end declare target
