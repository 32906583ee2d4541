#include "functions.h"

long weigh(const int *values, int count) {
  long sum = 0;
  for (int i = 0; i < count; i++) sum += (long)values[i] * (i + 1);
  return sum;
}
