"""Compiled kernels on the software GPU. See docs/internals/kernel-tests.md."""
