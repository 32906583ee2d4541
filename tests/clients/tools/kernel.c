__attribute__((amdgpu_kernel, visibility("protected"))) void step(__attribute__((address_space(1))) unsigned *value,
                                                                  unsigned k) {
  if (__builtin_amdgcn_workitem_id_x() == 0) *value = *value * 3 + k;
}
