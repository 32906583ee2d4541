#include "kernel.h"

EXPORTED GLOBAL unsigned provided = 40;

KERNEL(provide) { provided = value; }
