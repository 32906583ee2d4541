"""Compiled kernels on the software GPU. See docs/internals/testing.md."""
