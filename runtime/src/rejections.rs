//! What must not compile. Each case is one line in a program that compiles with the first case's
//! line, so nothing else can be why it fails.

macro_rules! cases {
    ($($name:ident $mode:literal $line:literal;)*) => {$(
        #[doc = concat!(
            "```", $mode, "\n",
            "use hsa::*;\n",
            "unsafe fn run(queue: &mut Queue, module: &Module, kernel: &Kernel<(f32, In<f32>, Out<f32>)>,\n",
            "    x: &mut DeviceBuffer<f32>, y: &mut HostBuffer<f32>, ints: &DeviceBuffer<i32>,\n",
            "    device: &Device, launch: Launch,\n",
            ") -> Result<()> { unsafe {\n",
            $line, "\n",
            "} Ok(()) }\n",
            "```"
        )]
        mod $name {}
    )*};
}

cases! {
    the_right_call "" "queue.dispatch(kernel, launch, (2.0, &*x, &mut *y))?; y.read()?;";
    an_integer_for_a_float "compile_fail,E0277" "queue.dispatch(kernel, launch, (2_u32, &*x, &mut *y))?;";
    a_double_for_a_float "compile_fail,E0277" "queue.dispatch(kernel, launch, (2.0_f64, &*x, &mut *y))?;";
    another_element_type "compile_fail,E0277" "queue.dispatch(kernel, launch, (2.0, ints, &mut *y))?;";
    too_few_arguments "compile_fail,E0277" "queue.dispatch(kernel, launch, (2.0, &*x))?;";
    a_slice_for_a_buffer "compile_fail,E0277" "queue.dispatch(kernel, launch, (2.0, &[1.0_f32], &mut *y))?;";
    a_shared_borrow_for_an_output "compile_fail,E0277" "queue.dispatch(kernel, launch, (2.0, &*x, &*y))?;";
    one_buffer_as_input_and_output "compile_fail,E0502" "queue.dispatch(kernel, launch, (2.0, &*y, &mut *y))?;";
    an_output_that_the_host_is_reading "compile_fail,E0502"
        "let seen = y.read()?; queue.dispatch(kernel, launch, (2.0, &*x, &mut *y))?; seen.len();";
    an_input_that_the_host_is_writing "compile_fail,E0502"
        "let open = y.write()?; queue.dispatch(kernel, launch, (2.0, &*y, &mut *x))?; open.len();";
    a_parameter_that_holds_a_pointer "compile_fail,E0277" "module.kernel::<(String,)>(\"k\")?;";
    an_element_with_invalid_values "compile_fail,E0277" "device.alloc::<bool>(1)?;";
}
