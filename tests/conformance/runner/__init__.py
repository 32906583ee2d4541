"""The conformance suite's runner. See docs/internals/conformance.md."""
