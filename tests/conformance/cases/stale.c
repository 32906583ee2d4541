// Handles of destroyed objects. Using one can corrupt AMD's runtime, so each ends its process.
#include "suite.h"

#define STALE(name, creation, destroy, error)                                                      \
    CASE(name) {                                                                                   \
        __auto_type handle = creation;                                                             \
        MUST(destroy(handle));                                                                     \
        FAILS(error, destroy(handle));                                                             \
        _exit(end_report());                                                                       \
    }

STALE(signal, new_signal(0), hsa_signal_destroy, INVALID_SIGNAL)
STALE(queue, new_queue(gpu), hsa_queue_destroy, INVALID_QUEUE)
STALE(executable, load(gpus, "basic"), hsa_executable_destroy, INVALID_EXECUTABLE)
STALE(reader, new_reader("basic", gpus->target), hsa_code_object_reader_destroy,
      INVALID_CODE_OBJECT_READER)
