//! The pointers that C passes. Each type says once how the memory may be used.
//!
//! None can be made in Rust. One exists only as an export's argument, for which the header's
//! promise holds: it is null, or valid during the call for what the header says.

use std::ffi::{CStr, c_char};

use zerocopy::{Immutable, IntoBytes};

use crate::boundary::client;
use crate::status::{Outcome, Status};

/// Where a result goes. Null is `None` in an `Option`, which [`required`] refuses.
#[repr(transparent)]
pub struct Out<T>(std::ptr::NonNull<T>);

/// A borrowed value, or the first of several. It may be a field of a struct that C passes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

/// A borrowed C string.
#[repr(transparent)]
pub struct Text(*const c_char);

/// Where an attribute's value goes. Its size depends on the attribute.
pub type Answer = Out<u8>;

/// A client's `void *`, which is only handed back or taken as an address.
pub type Address = u64;

#[inline]
pub fn required<T>(argument: Option<T>) -> Outcome<T> {
    argument.ok_or_else(|| Status::INVALID_ARGUMENT.into())
}

impl<T> Out<T> {
    #[inline]
    pub fn set(&self, value: T) -> Outcome {
        // SAFETY: the header has the client pass room for a `T`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// Writes a list as long as the caller's own count.
    pub fn set_all(&self, values: &[T]) -> Outcome
    where
        T: Copy,
    {
        let (start, bytes) = (values.as_ptr().cast::<u8>(), size_of_val(values));
        // SAFETY: the header has the client pass room for that many values.
        unsafe { self.0.cast::<u8>().as_ptr().copy_from(start, bytes) };
        Ok(())
    }

    /// For a parameter that the caller fills in first.
    pub fn get(&self) -> T
    where
        T: zerocopy::FromBytes,
    {
        // SAFETY: the header has the client fill in a `T`.
        unsafe { self.0.read_unaligned() }
    }

    /// For a list that the caller fills in first. It must not be borrowed while this is written.
    pub fn as_input(&self) -> In<T> {
        In(self.0.as_ptr())
    }

    /// Writes as many bytes as the header, or the caller's own count, gives room for.
    pub fn put(&self, value: &(impl IntoBytes + Immutable + ?Sized)) -> Outcome {
        let bytes = value.as_bytes();
        // SAFETY: the header has the client pass room for that many bytes.
        unsafe { self.0.cast::<u8>().as_ptr().copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

impl<T: Copy> In<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// For a union's field that holds a number, or an address that is not read.
    pub fn address(&self) -> Address {
        self.0 as Address
    }

    /// For a union's field, whose other fields say what it points to.
    pub fn cast<U>(&self) -> In<U> {
        In(self.0.cast())
    }

    pub fn get(&self) -> Outcome<T> {
        Ok(self.list(1)?[0])
    }

    /// `count` is the caller's own. An empty list may be null.
    pub fn list(&self, count: usize) -> Outcome<&[T]> {
        if count == 0 {
            return Ok(&[]);
        }
        let fits = count <= isize::MAX as usize / size_of::<T>();
        Status::INVALID_ARGUMENT.unless(!self.is_null() && self.0.is_aligned() && fits)?;
        // SAFETY: the header has the client keep `count` values there during the call.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }

    /// As [`Self::list`], where the header wants null for an empty list.
    pub fn list_or_null(&self, count: usize) -> Outcome<&[T]> {
        Status::INVALID_ARGUMENT.unless(count > 0 || self.is_null())?;
        self.list(count)
    }
}

impl Text {
    /// Text that is not UTF-8 names nothing, whatever stands in for its bad bytes.
    pub fn get(&self) -> Option<std::borrow::Cow<'_, str>> {
        self.as_c_str().map(CStr::to_string_lossy)
    }

    pub fn as_c_str(&self) -> Option<&CStr> {
        // SAFETY: the header has the client pass a string that ends in NUL.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}

/// Passes on what a client's callback returns. If it throws, the caller never sees the status.
pub fn status_of(callback: impl FnOnce() -> Status) -> Outcome {
    client::call(callback).unwrap_or(Status::INFO_BREAK).outcome()
}

/// Calls a client's callback for each item, until one returns anything but success.
#[inline]
pub fn iterate<T>(
    items: impl IntoIterator<Item = T>,
    mut visit: impl FnMut(T) -> Status,
) -> Outcome {
    // One guard serves all the calls. The items are only borrowed inside it, so that an exception
    // passes no frame that has something to drop.
    let mut items = items.into_iter();
    let is_last = |status: &Status| *status != Status::SUCCESS;
    status_of(|| items.by_ref().map(&mut visit).find(is_last).unwrap_or(Status::SUCCESS))
}

/// Answers an attribute query. Each row has the header's number and name, and the value, whose
/// type gives the size that is written. An untyped number is a C enum.
macro_rules! answer {
    ($attribute:expr, $answer:expr, {
        $($($number:literal $(..= $last:literal)? $name:ident)|+ $(if $guard:expr)? => $value:expr,)*
        $(_ => $otherwise:expr,)?
    }) => {
        match $attribute {
            $($($number $(..= $last)?)|+ $(if $guard)? => $answer.put(&$value),)*
            _ => answer!(@otherwise $($otherwise)?),
        }
    };
    (@otherwise) => { Err($crate::status::Status::INVALID_ARGUMENT.into()) };
    (@otherwise $otherwise:expr) => { $otherwise };
}
pub(crate) use answer;

/// Text in a fixed field, cut short if need be so that a NUL follows it.
pub fn padded<const N: usize>(text: &str) -> [u8; N] {
    let mut field = [0; N];
    let length = text.floor_char_boundary(N - 1);
    field[..length].copy_from_slice(&text.as_bytes()[..length]);
    field
}

pub fn terminated(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}
