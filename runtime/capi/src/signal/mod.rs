//! Signals as C clients use them: by handle, with conditions, and with handlers.

mod condition;
pub mod dead_peers;
mod handlers;
mod lookup;
mod timestamps;
mod wait;

pub use condition::Condition;
pub use handlers::SignalHandlers;
pub use lookup::{find, share};
pub use timestamps::stamps_in_system_time;
pub use wait::{Conditions, Epoch, Wait};
