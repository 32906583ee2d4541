"""The manual's own commands. See docs/testing.md."""
