"""What the suites and the benchmark share: installing, compiling and launching."""
