"""The conformance suite's runner. See docs/conformance.md."""
