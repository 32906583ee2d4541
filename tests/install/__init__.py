"""Installing, and building for other hosts. See docs/testing.md."""
