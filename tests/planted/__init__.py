"""Bugs that the self-test must catch. See docs/internals/testing.md."""
