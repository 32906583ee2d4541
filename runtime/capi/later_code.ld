/* Code that a program does not need for its first kernel, in a section of its own.

   Linux maps a library in pieces of 64 KiB, and the compiler mixes all kinds of function, so starting
   would make nearly all of the file resident. A pattern that goes stale costs only that memory. */
SECTIONS {
  .text.later : {
    /* Failures, and their reports. */
    *(.text.*backtrace_rs* .text.*gimli* .text.*addr2line* .text.*rustc_demangle*)
    *(.text.*fmt*Debug* .text.*flt2dec*)
    *(.text.*hsa_core*report*startup* .text.*hsa_core*report*host_files* .text.*hsa_runtime64*failures*)
    *(.text.*hsa_core*context*fault_details*)
    /* Compressed bundles. */
    *(.text.*ruzstd* .text.*miniz_oxide* .text.*md5* .text.*hsa_loader*bundle*compressed*)
    /* Tools and traces. */
    *(.text.*through_tools* .text.*hsa_runtime64*trace*work* .text.*hsa_core*journal*)
    *(.text.*hsa_runtime64*intercept*)
    /* Other kinds of memory, and sharing. */
    *(.text.*hsa_*vmem* .text.*hsa_core?image* .text.*hsa_runtime64*images*)
    *(.text.*hsa_*svm* .text.*hsa_*prefetches*)
    *(.text.*memory?locks* .text.*hsa_*ipc* .text.*hsa_*dmabufs* .text.*hsa_*imported*)
    *(.text.*hsa_core*memory*export* .text.*hsa_core*memory*import* .text.*hsa_core*endpoint*)
    *(.text.*hsa_core*signal*shared* .text.*dead_peers* .text.*out_of_tree*)
    /* Reusing freed VRAM. */
    *(.text.*hsa_core*stale_pieces* .text.*hsa_core*transfer*zeroes* .text.*KernelQueue*start_all*)
    /* Asynchronous copies. */
    *(.text.*hsa_runtime64*copies* .text.*transfer*engine_queue*)
    *(.text.*hsa_core*transfer*asynchronous* .text.*hsa_core*machine*sdma*)
    /* What only a tree of several nodes needs. */
    *(.text.*btree*BalancingContext* .text.*btree*remove* .text.*btree*fix* .text.*btree*split*)
    /* Older kernels, and the standard library's sorting of long lists and its channels. */
    *(.text.*private_table* .text.*core*slice*sort*stable* .text.*small_sort_* .text.*mpmc*)
  }
} INSERT AFTER .text;
