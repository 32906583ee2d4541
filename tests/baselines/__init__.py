"""Records of the promised interfaces. See docs/stability.md."""
