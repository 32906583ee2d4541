"""Records of the promised interfaces. See docs/reference/stability.md."""
