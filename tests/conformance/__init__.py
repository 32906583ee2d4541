"""C cases that run on our runtime and on AMD's. See docs/internals/conformance.md."""
