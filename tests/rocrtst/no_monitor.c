// Stands in for libamd_smi.so.26, which rocrtst links and Debian no longer has. rocrtst calls it
// only when it is asked to print the GPU's sensors, and the suite never asks.
#include <stdlib.h>

#define NEVER_CALLED(name) \
  void amdsmi_##name(void) { abort(); }

NEVER_CALLED(get_clk_freq)
NEVER_CALLED(get_gpu_board_info)
NEVER_CALLED(get_gpu_fan_speed)
NEVER_CALLED(get_gpu_fan_speed_max)
NEVER_CALLED(get_gpu_id)
NEVER_CALLED(get_gpu_overdrive_level)
NEVER_CALLED(get_gpu_perf_level)
NEVER_CALLED(get_processor_handles)
NEVER_CALLED(get_processor_type)
NEVER_CALLED(get_socket_handles)
NEVER_CALLED(get_temp_metric)
NEVER_CALLED(init)
NEVER_CALLED(shut_down)
