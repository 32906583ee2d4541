"""Every test that is not `cargo test`. `tests/run` runs them; see docs/internals/testing.md."""
