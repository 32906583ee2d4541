// Every kernel of the suite, as C.

#include "table.h"

#include "arguments.h"
#include "control.h"
#include "floats.h"
#include "groups.h"
#include "integers.h"
