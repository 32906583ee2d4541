"""Records of the promised interfaces. See docs/internals/testing.md."""
