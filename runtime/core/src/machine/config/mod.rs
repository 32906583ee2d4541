//! The settings of one session, and the environment variables that give them.

mod cu_masks;
mod settings;
mod unsupported;
mod values;
mod visibility;

pub use settings::Config;
pub use values::{complaint, switch};
pub use visibility::{BadEntry, Visibility};
