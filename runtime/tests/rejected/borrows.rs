use hsa::*;

type Saxpy = Kernel<(f32, In<f32>, Out<f32>)>;

fn one_buffer_as_input_and_output(
    queue: &mut Queue,
    saxpy: &Saxpy,
    launch: Launch,
    y: &mut HostBuffer<f32>,
) -> Result<()> {
    unsafe { queue.dispatch(saxpy, launch, (2.0, &*y, &mut *y)) }?;
    Ok(())
}

fn an_output_that_the_host_is_reading(
    queue: &mut Queue,
    saxpy: &Saxpy,
    launch: Launch,
    x: &mut DeviceBuffer<f32>,
    y: &mut HostBuffer<f32>,
) -> Result<()> {
    let seen = y.read()?;
    unsafe { queue.dispatch(saxpy, launch, (2.0, &*x, &mut *y)) }?;
    println!("{seen:?}");
    Ok(())
}

fn an_input_that_the_host_is_writing(
    queue: &mut Queue,
    saxpy: &Saxpy,
    launch: Launch,
    x: &mut DeviceBuffer<f32>,
    y: &mut HostBuffer<f32>,
) -> Result<()> {
    let open = y.write()?;
    unsafe { queue.dispatch(saxpy, launch, (2.0, &*y, &mut *x)) }?;
    open.fill(0.0);
    Ok(())
}

fn a_command_in_safe_code(queue: &mut Queue, command: &Command) {
    _ = queue.enqueue(command);
}

fn main() {}
