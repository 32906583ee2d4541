"""C cases that misuse and starve our runtime. See docs/internals/robustness.md."""
