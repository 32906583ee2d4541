//! Carries records from each traced process to `hsa trace`.

mod record;
mod ring;

pub use record::{Record, Side};
pub use ring::{FOLDER_VARIABLE, Folder, Reader, Writer};
