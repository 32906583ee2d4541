//! Names a GPU within a connection.

use std::ops::{Index, IndexMut};

/// A GPU's place among all that the connection has acquired, hidden ones included. Users never see it:
/// they know a GPU by its number among the visible ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuIndex(u32);

impl GpuIndex {
    /// A connection has at least this one.
    pub const FIRST: Self = Self(0);

    #[inline]
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    pub fn get(self) -> usize {
        self.0 as usize
    }
}

impl<T> Index<GpuIndex> for Vec<T> {
    type Output = T;

    #[inline]
    fn index(&self, gpu: GpuIndex) -> &T {
        &self[gpu.get()]
    }
}

impl<T> IndexMut<GpuIndex> for Vec<T> {
    fn index_mut(&mut self, gpu: GpuIndex) -> &mut T {
        &mut self[gpu.get()]
    }
}

impl<T> Index<GpuIndex> for [T] {
    type Output = T;

    #[inline]
    fn index(&self, gpu: GpuIndex) -> &T {
        &self[gpu.get()]
    }
}
