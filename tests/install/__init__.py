"""Installing, and building for other hosts. See docs/internals/testing.md."""
