// A build with an undefined name gives the compiler's error, and the process goes on to use the GPU.
#include "common.h"

int main(void) {
  struct Build bad = build("kernel void bad(global int *out) { *out = nowhere_defined; }");
  CHECK(bad.status == CL_BUILD_PROGRAM_FAILURE);
  static char log[1 << 16];
  CHECK(clGetProgramBuildInfo(bad.program, bad.device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL) == CL_SUCCESS);
  CHECK(strstr(log, "undeclared identifier 'nowhere_defined'"));

  int values[100] = {0};
  struct Array array = {values, sizeof values};
  launch(build("kernel void good(global int *out) { out[get_global_id(0)] = 3 * get_global_id(0); }"), "good", 100,
         &array, 1);
  CHECK_EACH(100, values[i], 3 * i);
  return passed();
}
