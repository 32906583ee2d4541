//! Puts calls and their outcomes in words that are the same on every machine.

use std::fmt::Debug;
use std::io;

use nix::errno::Errno;

pub fn outcome<T>(result: &io::Result<T>) -> String {
    result.as_ref().map_or_else(errno, |_| "ok".into())
}

pub fn errno(error: &io::Error) -> String {
    let number = error.raw_os_error().unwrap_or_default();
    match Errno::from_raw(number) {
        Errno::UnknownErrno => format!("errno {number}"),
        known => format!("{known:?}"),
    }
}

/// The names and hexadecimal values of a struct's fields.
pub fn fields(value: &impl Debug) -> Vec<(String, String)> {
    let text = format!("{value:x?}");
    let body = text.split_once("{ ").map_or("", |(_, body)| body.trim_end_matches(" }"));
    let mut fields: Vec<(String, String)> = Vec::new();
    for piece in body.split(", ") {
        match (piece.split_once(": "), fields.last_mut()) {
            (Some((name, value)), _) => fields.push((name.into(), value.into())),
            (None, Some((_, array))) => array.extend([",", piece]),
            (None, None) => {}
        }
    }
    fields
}

/// The fields of `after` that differ from those of `before`.
pub fn changes<T: Debug>(gpu_id: u32, before: &T, after: &T) -> String {
    let changed = fields(before).into_iter().zip(fields(after)).filter(|(old, new)| old != new);
    changed.map(|(_, (name, text))| format!(" {name}={}", value(gpu_id, &name, text))).collect()
}

/// Hides the numbers that a driver is free to choose.
pub fn value(gpu_id: u32, field: &str, text: String) -> String {
    let Ok(number) = u64::from_str_radix(&text, 16) else { return text };
    let gpu_id = u64::from(gpu_id);
    match field {
        _ if number == 0 => text,
        "gpu_id" if number == gpu_id => "GPU".into(),
        "handle" if number >> 32 == gpu_id => format!("GPU:{:x}", number as u32),
        "mmap_offset" | "doorbell_offset" if number >> 46 & 0xffff == gpu_id => {
            format!("{}:GPU:{:x}", number >> 62, number % (1 << 46))
        }
        "mmap_offset" | "handle_or_offset" if number >> 32 != 0 => "OFFSET".into(),
        "fd" | "dmabuf_fd" | "drm_fd" => "FD".into(),
        "gpu_clock_counter" | "cpu_clock_counter" | "system_clock_counter" => "TICKS".into(),
        // Other processes' buffers count too, so a case reports how this changes.
        "available" => "BYTES".into(),
        _ => text,
    }
}
