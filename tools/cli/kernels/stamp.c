// Built twice, into objects that differ in one instruction.
__attribute__((amdgpu_kernel, visibility("protected"))) void stamp(__attribute__((address_space(1))) unsigned *out) {
    *out = STAMP;
}
