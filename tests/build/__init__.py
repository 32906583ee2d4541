"""Tests of hsa-build that need a compiler."""
