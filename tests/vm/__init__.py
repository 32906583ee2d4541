"""The suite that runs on Linux's own amdgpu driver. See docs/internals/real-driver.md."""
