//! Stands in for the event page, which only a GPU would touch.

pub struct BufferObject;
pub struct Usage;

impl Usage {
    pub const CONTROL: Self = Self;
}

impl BufferObject {
    pub fn gtt(_: crate::driver::Region, _: &(), _: Usage) -> crate::error::Result<Self> {
        Ok(Self)
    }

    pub fn mapped(self, _: &[()]) -> crate::error::Result<Self> {
        Ok(self)
    }

    pub fn leave_to_driver(self) {}

    pub fn handle(&self) -> (u64,) {
        (1,)
    }

    pub fn address(&self) -> u64 {
        4096
    }
}
