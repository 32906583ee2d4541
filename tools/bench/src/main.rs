//! The cost of a dispatch, as `programs/work.hip` measures that of a launch. `tools/bench/run`
//! starts it, with the meter preloaded and the path of `programs/work.cl`'s code object.

use std::error::Error;
use std::ffi::{CStr, c_int, c_long};

use hsa::{In, Launch, Out, Runtime};

const BURST: c_long = 256;
/// As in `meter/meter.h`.
const WARM_UP: u32 = 20_000;

/// # Safety
///
/// `F` is the type that `meter/meter.h` gives the function.
unsafe fn meter<F>(name: &CStr) -> Result<F, &'static str> {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() {
        return Err("the meter is not loaded; use tools/bench/run");
    }
    // SAFETY: the caller promises that `F` is this function's type.
    Ok(unsafe { std::mem::transmute_copy(&address) })
}

fn main() -> Result<(), Box<dyn Error>> {
    // SAFETY: these are the header's types.
    let (start, stop, wants_more, report) = unsafe {
        (
            meter::<extern "C" fn()>(c"meter_start")?,
            meter::<extern "C" fn(c_long)>(c"meter_stop")?,
            meter::<extern "C" fn() -> c_int>(c"meter_wants_more")?,
            meter::<extern "C" fn()>(c"meter_report")?,
        )
    };
    let code = std::fs::read(std::env::args_os().nth(1).ok_or("a code object is needed")?)?;
    let device = Runtime::new()?.device(0)?;
    let work = device.load(&code)?.kernel::<(f32, In<f32>, Out<f32>, u32)>("work")?;
    let (x, mut y, mut queue) = (device.upload(&[3.0])?, device.upload(&[1.0])?, device.queue()?);
    // SAFETY: one work-item touches one element of each buffer.
    unsafe { queue.dispatch(&work, Launch::new(64, 64), (2.0, &x, &mut y, 1)) }?;
    println!("result {}", y.to_vec()?[0]);
    for _ in 0..WARM_UP {
        // SAFETY: as above.
        unsafe { queue.dispatch(&work, Launch::new(64, 64), (2.0, &x, &mut y, 1)) }?;
    }
    queue.synchronize()?;
    while wants_more() != 0 {
        start();
        for _ in 0..BURST {
            // SAFETY: as above.
            unsafe { queue.dispatch(&work, Launch::new(64, 64), (2.0, &x, &mut y, 1)) }?;
        }
        stop(BURST);
        queue.synchronize()?;
    }
    report();
    Ok(())
}
