//! The tree in sysfs, and the module's parameters that the runtime reads.

use std::collections::BTreeMap;

use kfd_sys::{Driver, Linux};

use crate::describe;
use crate::process::{note, read_topology};

super::cases! { tree parameters }

fn list(folder: &str) -> Option<Vec<String>> {
    let names = Linux.list_topology(folder.as_ref()).ok()?;
    let mut names: Vec<_> = names.iter().map(|name| name.display().to_string()).collect();
    names.sort();
    Some(names)
}

fn tree() {
    walk(".");
}

fn walk(path: &str) {
    let label = path.trim_start_matches("./");
    match list(path) {
        Some(names) if path.ends_with("/caches") => caches(label, &names),
        Some(names) => {
            note(&format!("{label}/"), names.join(" "));
            names.iter().for_each(|name| walk(&format!("{path}/{name}")));
        }
        None if path.ends_with("properties") => {
            let text = read_topology(path);
            let pairs: Vec<_> = text.lines().filter_map(|line| line.split_once(' ')).collect();
            let folder = label.trim_end_matches("/properties");
            for (key, value) in pairs {
                match value.parse::<u32>() {
                    Ok(bits) if key == "capability" => (0..32).for_each(|bit| {
                        note(&format!("{folder} {key} bit {bit}"), bits >> bit & 1)
                    }),
                    _ => note(&format!("{folder} {key}"), value),
                }
            }
        }
        None => match Linux.read_topology(path.as_ref()) {
            Ok(id) if path.ends_with("gpu_id") && id != "0\n" => note(label, "GPU"),
            Ok(text) => note(label, format!("{text:?}")),
            Err(error) => note(label, describe::errno(&error)),
        },
    }
}

/// A GPU has hundreds, so this counts those of each kind.
fn caches(folder: &str, names: &[String]) {
    let mut counts = BTreeMap::<_, u32>::new();
    for name in names {
        let text = read_topology(&format!("{folder}/{name}/properties"));
        let pairs: BTreeMap<_, _> = text.lines().filter_map(|line| line.split_once(' ')).collect();
        let kind = ["level", "type", "size"].map(|key| format!("{key}={}", pairs[key])).join(" ");
        *counts.entry((kind, pairs["cache_line_size"].to_owned())).or_default() += 1;
    }
    for ((kind, line), count) in counts {
        note(&format!("{folder} {kind}"), format!("{count} with lines of {line}"));
    }
}

fn parameters() {
    for name in ["cwsr_enable", "no_such_parameter"] {
        let text = Linux.read_parameter(name);
        note(name, text.map_or_else(|error| describe::errno(&error), |text| format!("{text:?}")));
    }
}
