// Every kernel of the suite, as OpenCL C.

#include "all.c"
