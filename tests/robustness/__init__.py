"""C cases that misuse and starve our runtime. See docs/reliability.md."""
