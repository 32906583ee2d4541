"""Compares the imitated driver with Linux's own."""
