"""Bugs that the self-test must catch. See docs/internals/rule-coverage.md."""
