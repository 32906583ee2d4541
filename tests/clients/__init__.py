"""Real HIP, OpenMP and OpenCL stacks on the software GPU. See docs/internals/clients.md."""
