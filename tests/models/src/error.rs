//! Stands in for the core's error.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error;

impl Error {
    pub fn system(_: impl std::fmt::Display, _: std::io::Error) -> Self {
        Self
    }

    pub fn raw_os_error(&self) -> Option<i32> {
        None
    }
}
