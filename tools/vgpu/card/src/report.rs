//! What the cards have done, and what they have objected to.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use hsa_vgpu::device::AtomicCounters;
use serde_json::{Value, json};

#[derive(Default)]
pub struct Report {
    pub counters: Arc<AtomicCounters>,
    already_counted: Mutex<BTreeMap<String, u64>>,
    objections: Mutex<Vec<String>>,
}

impl Report {
    pub fn object(&self, objection: impl Display) {
        eprintln!("hsa-vgpu: {objection}");
        self.objections.lock().unwrap().push(objection.to_string());
    }

    /// All that has happened since the last call.
    pub fn take(&self) -> Value {
        let mut counted = self.already_counted.lock().unwrap();
        let totals = self.counters.snapshot().to_string();
        let counters: BTreeMap<_, _> = (totals.lines())
            .filter_map(|line| {
                let (name, total) = line.split_once(' ')?;
                let total: u64 = total.parse().ok()?;
                Some((name, total - counted.insert(name.to_owned(), total).unwrap_or(0)))
            })
            .collect();
        let objections = std::mem::take(&mut *self.objections.lock().unwrap());
        json!({ "counters": counters, "objections": objections })
    }
}
