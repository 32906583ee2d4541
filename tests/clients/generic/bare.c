// An OpenMP kernel that needs no device library, which Debian's LLVM 22 lacks.
#include "../check.h"

#ifdef __AMDGCN__
#define THREAD __builtin_amdgcn_workitem_id_x()
#else
#define THREAD 0
#endif

int main(void) {
  enum { THREADS = 64 };
  int squares[THREADS];
#pragma omp target teams ompx_bare num_teams(1) thread_limit(THREADS) map(from : squares)
  {
    int i = THREAD;
    squares[i] = i * i;
  }
  CHECK_EACH(THREADS, squares[i], i * i);
  return passed();
}
