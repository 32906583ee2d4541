//! The scripted cases. Each runs in a process of its own, so a call to which the imitation may
//! object comes last in its case.

mod access;
mod events;
mod memory;
mod queues;
mod render;
mod setup;
mod sharing;
mod svm;
mod topology;

pub struct Case {
    pub name: String,
    pub run: Box<dyn Fn()>,
}

impl Case {
    pub fn new(name: String, run: impl Fn() + 'static) -> Self {
        Self { name, run: Box::new(run) }
    }
}

/// Defines a module's `cases()`, each named after the module and its function.
macro_rules! cases {
    ($($function:ident)*) => {
        pub fn cases() -> Vec<super::Case> {
            let module = module_path!().rsplit("::").next().unwrap_or_default();
            vec![$(super::Case::new(format!("{module}.{}", stringify!($function)), $function)),*]
        }
    };
}
use cases;

pub fn all() -> Vec<Case> {
    let modules = [
        topology::cases,
        setup::cases,
        memory::cases,
        events::cases,
        queues::cases,
        queues::plans,
        render::cases,
        sharing::cases,
        svm::cases,
        access::cases,
    ];
    modules.into_iter().flat_map(|cases| cases()).collect()
}
