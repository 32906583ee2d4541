"""Machine-learning clients on the software GPU. See docs/internals/machine-learning.md."""
