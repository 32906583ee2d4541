use hsa::*;

type Saxpy = Kernel<(f32, In<f32>, Out<f32>)>;

fn wrong_arguments(
    queue: &mut Queue,
    saxpy: &Saxpy,
    launch: Launch,
    x: &mut DeviceBuffer<f32>,
    y: &mut HostBuffer<f32>,
    ints: &DeviceBuffer<i32>,
) -> Result<()> {
    // The right call.
    unsafe { queue.dispatch(saxpy, launch, (2.0, &*x, &mut *y)) }?;
    // An integer for a float.
    unsafe { queue.dispatch(saxpy, launch, (2_u32, &*x, &mut *y)) }?;
    // A double for a float.
    unsafe { queue.dispatch(saxpy, launch, (2.0_f64, &*x, &mut *y)) }?;
    // Another element type.
    unsafe { queue.dispatch(saxpy, launch, (2.0, ints, &mut *y)) }?;
    // Too few arguments.
    unsafe { queue.dispatch(saxpy, launch, (2.0, &*x)) }?;
    // A slice for a buffer.
    unsafe { queue.dispatch(saxpy, launch, (2.0, &[1.0_f32], &mut *y)) }?;
    // A shared borrow for an output.
    unsafe { queue.dispatch(saxpy, launch, (2.0, &*x, &*y)) }?;
    Ok(())
}

fn a_parameter_that_holds_a_pointer(module: &Module) {
    _ = module.kernel::<(String,)>("k");
}

fn an_element_with_invalid_values(device: &Device) {
    _ = device.alloc::<bool>(1);
}

fn main() {}
