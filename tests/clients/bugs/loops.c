// OpenMP loops that make the mistake which the argument names. A line that a finding should name ends in that argument.
#include <omp.h>
#include <string.h>

#include "../check.h"

#define N 1000
#define MAKES(mistake) !strcmp(words[1], mistake)

int main(int count, char **words) {
  int *values = calloc(N, sizeof(int)), mapped = MAKES("section") ? N - 1 : N, sum = 0;
#pragma omp target teams distribute parallel for map(tofrom : values[:mapped])
  for (int i = 0; i < N; i++) values[i] = i; // section

#pragma omp target enter data map(alloc : values[:N])
#pragma omp target update to(values[:N]) if (!MAKES("unsent"))
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) values[i] *= 2; // unsent

  if (MAKES("sum")) {
#pragma omp target teams distribute parallel for map(tofrom : sum)
    for (int i = 0; i < N; i++) sum += values[i]; // sum
  } else {
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++) sum += values[i];
  }
  if (MAKES("none")) CHECK(sum == N * (N - 1));
  return passed();
}
