"""The parsers under libFuzzer. See docs/reliability.md."""
