"""The parsers under libFuzzer. See docs/internals/robustness.md."""
