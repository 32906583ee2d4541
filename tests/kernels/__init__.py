"""Compiled kernels on the software GPU. See docs/testing.md."""
