//! The cost of a dispatch and of a graph's replay, as `programs/work.hip` measures HIP's.
//! `tools/bench/run` starts it, with the meter preloaded. Its arguments are the path of
//! `programs/work.cl`'s code object, and `dispatches` or `graph`.

use std::error::Error;
use std::ffi::{CStr, c_int, c_long};

use hsa::{Graph, In, Launch, Out, Runtime};

const BURST: c_long = 256;
/// As in `meter/meter.h`.
const WARM_UP: c_long = 20_000;
const GRAPH_KERNELS: c_long = 1000;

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
    let [_, code, job] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        return Err("a code object and a job are needed".into());
    };
    let code = std::fs::read(code)?;
    let device = Runtime::new()?.device(0)?;
    let work = device.load(&code)?.kernel::<(f32, In<f32>, Out<f32>, u32)>("work")?;
    let (x, mut y, mut queue) = (device.upload(&[3.0])?, device.upload(&[1.0])?, device.queue()?);
    // SAFETY: one work-item touches one element of each buffer.
    unsafe { queue.dispatch(&work, Launch::new(64, 64), (2.0, &x, &mut y, 1)) }?;
    println!("result {}", y.to_vec()?[0]);
    if job == "graph" {
        let mut graph = Graph::new(&device);
        for _ in 0..GRAPH_KERNELS {
            graph.dispatch(&work, Launch::new(64, 64), (2.0, &x, &mut y, 1))?;
        }
        for replay in (0..).take_while(|_| wants_more() != 0) {
            start();
            // SAFETY: as above, and neither buffer is borrowed.
            unsafe { queue.replay(&graph) }?;
            if replay * GRAPH_KERNELS >= WARM_UP {
                stop(1);
            }
            queue.synchronize()?;
        }
    } else {
        for burst in (0..).take_while(|_| wants_more() != 0) {
            start();
            for _ in 0..BURST {
                // SAFETY: as above.
                unsafe { queue.dispatch(&work, Launch::new(64, 64), (2.0, &x, &mut y, 1)) }?;
            }
            if burst * BURST >= WARM_UP {
                stop(BURST);
            }
            queue.synchronize()?;
        }
    }
    report();
    Ok(())
}
