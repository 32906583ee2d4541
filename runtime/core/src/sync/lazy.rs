//! A value that is built on first use.

use std::sync::OnceLock;

use super::mutex::Mutex;
use super::rank;

/// A value built on first use, by one thread. After a failure the next use tries again.
/// Building holds a lock of this rank.
pub struct Lazy<T, const RANK: u8 = { rank::LEAF }> {
    value: OnceLock<T>,
    building: Mutex<(), RANK>,
}

impl<T, const RANK: u8> Default for Lazy<T, RANK> {
    fn default() -> Self {
        Self { value: OnceLock::new(), building: Mutex::new(()) }
    }
}

impl<T, const RANK: u8> Lazy<T, RANK> {
    /// The value, if it has been built.
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The value, built now if need be.
    #[inline]
    pub fn get_or_build<E>(&self, build: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        self.value.get().map_or_else(|| self.build(build), Ok)
    }

    #[cold]
    fn build<E>(&self, build: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let _building = self.building.lock();
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let value = build()?;
        Ok(self.value.get_or_init(|| value))
    }
}
