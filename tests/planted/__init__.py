"""Bugs that the self-test must catch. See docs/rule-coverage.md."""
