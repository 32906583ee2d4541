"""Debian's kernel and its amdgpu driver in QEMU, with the software GPU as their PCI card."""
