//! The core's real files, in the places where they expect to be.

#[path = "../../../../runtime/core/src/signal/events.rs"]
pub mod events;
pub mod pool;
#[path = "../../../../runtime/core/src/signal/sleep.rs"]
mod sleep;
#[path = "../../../../runtime/core/src/signal/triggers.rs"]
mod triggers;
#[path = "../../../../runtime/core/src/signal/watcher.rs"]
pub mod watcher;
