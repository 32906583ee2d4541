"""The manual's own commands. See docs/internals/testing.md."""
