"""C cases that run on our runtime and on AMD's. See docs/conformance.md."""
