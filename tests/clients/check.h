// How every client program reports: a line on the first wrong result, or "ok" at the end.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : (printf("%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), exit(1)))

// Checks that `actual` equals `expected` for each `i` below `count`. Both may mention `i`.
#define CHECK_EACH(count, actual, expected)                                                   \
  for (int i = 0; i < (int)(count); i++)                                                      \
    if (!((actual) == (expected))) {                                                          \
      printf("%s:%d: for i = %d, %s is %.19Lg, not %.19Lg\n", __FILE__, __LINE__, i, #actual, \
             (long double)(actual), (long double)(expected));                                 \
      exit(1);                                                                                \
    }

static inline int passed(void) { return puts("ok") < 0; }
