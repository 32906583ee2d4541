"""Installs, builds and runs real clients of libhsa-runtime64 on the software GPU."""
