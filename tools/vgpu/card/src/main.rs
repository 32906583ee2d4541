//! The software GPU as a PCI card, which QEMU shows to Linux's own amdgpu driver.
//!
//! `hsa-vgpu-card GPUS FOLDER` writes firmware files into the folder and serves a vfio-user socket
//! there for each GPU. It prints one line of JSON that names the sockets and the module's parameters.
//! After that, each line `report` on standard input gets the counters and objections since the last,
//! and the end of that input ends the program. `tools/vm` starts it.
//!
//! ```text
//!   QEMU --> pci --> card --> registers
//!                      |----> rings      the kernel's own, run inside the write to their doorbell
//!                      '----> process    programs' queues, run by the software GPU's engines
//!   QEMU <-- interrupts <-----'          memory leads from every kind of address to bytes
//! ```

mod bits;
mod boot;
mod card;
mod interrupts;
mod memory;
mod model;
mod pci;
mod process;
mod registers;
mod report;
mod rings;
mod slot;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, io, panic, thread};

use serde_json::json;

use crate::card::Card;
use crate::memory::{Bus, OnBoard};
use crate::report::Report;
use crate::slot::Slot;

/// No security processor loads the firmware, and nothing reports errors or powers the card down.
/// Without that processor, newer kernels add power management only if asked.
const MODULE_PARAMETERS: [&str; 4] = ["fw_load_type=0", "dpm=1", "ras_enable=0", "runpm=0"];

fn start(gpus: &str, folder: &Path, report: &Arc<Report>) -> Result<(), Box<dyn Error>> {
    let slots = Slot::list(gpus)?;
    let boards: Arc<[OnBoard]> = slots.iter().map(OnBoard::new).collect::<io::Result<_>>()?;
    let mut parameters = MODULE_PARAMETERS.map(str::to_owned).to_vec();
    parameters.push(format!("ip_block_mask={:#x}", slots[0].model.block_mask));
    let mut sockets = Vec::new();
    for slot in slots {
        let socket = folder.join(format!("gpu-{}", slot.index));
        boot::prepare(&slot, &boards[slot.index], folder)?;
        let server = pci::listen(&socket, &slot, &boards[slot.index])?;
        let bus = Arc::new(Bus::new(&slot, boards.clone()));
        let mut card = Card::new(slot, bus, report.clone());
        // It fails only if the socket does, as when QEMU is killed. `tools/vm` watches QEMU.
        thread::spawn(move || _ = server.run(&mut card));
        sockets.push(socket);
    }
    println!("{}", json!({ "sockets": sockets, "module_parameters": parameters }));
    Ok(())
}

fn serve(report: &Arc<Report>) -> Result<(), Box<dyn Error>> {
    let [_, gpus, folder] = <[_; 3]>::try_from(env::args_os().collect::<Vec<_>>())
        .map_err(|_| "usage: hsa-vgpu-card GPUS FOLDER")?;
    start(&gpus.to_string_lossy(), &PathBuf::from(folder), report)?;
    for line in io::stdin().lines() {
        match line?.as_str() {
            "report" => println!("{}", report.take()),
            other => return Err(format!("{other:?} is not a request").into()),
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    // The guest would wait for ever on a card that had lost a thread.
    let explain = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        explain(panic);
        std::process::exit(101);
    }));
    serve(&Arc::default()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}
