//! Keeps panics and Rust's types on our side of a call, and exceptions on the client's.

mod cancellation;
pub mod client;
mod exception;

pub use exception::survive_panic;

use hsa_core::report::say;

use crate::status::{Outcome, Refusal, Status};

/// Gives a symbol its version and its row in `docs/reference/symbols.md`. That works only in the
/// module that defines the symbol.
macro_rules! versioned_symbol {
    ($state:literal, $name:ident) => {
        #[cfg(not(test))]
        std::arch::global_asm!(concat!(
            ".symver ",
            stringify!($name),
            ", ",
            stringify!($name),
            "@@@ROCR_1"
        ));
        #[cfg(test)]
        const _: () = {
            #[linkme::distributed_slice($crate::boundary::SYMBOLS)]
            static SYMBOL: (&str, &str) = (stringify!($name), $state);
        };
    };
}
pub(crate) use versioned_symbol;

/// Each symbol and its state.
#[cfg(test)]
#[linkme::distributed_slice]
pub static SYMBOLS: [(&str, &str)];

/// What an export's body returns.
pub trait Returned {
    type C;
    fn panicked(function: &str) -> Self;
    fn into_c(self, function: &str) -> Self::C;
}

impl Returned for Outcome {
    type C = Status;

    fn panicked(_: &str) -> Self {
        Err(Status::ERROR.because("a bug in the runtime made it panic"))
    }

    #[inline]
    fn into_c(self, function: &str) -> Status {
        match self {
            Ok(()) => Status::SUCCESS,
            // Clients provoke some of these in their inner loops.
            Err(Refusal { status, reason: None, .. }) => log_status(function, status),
            Err(Refusal { status, reason: Some(reason), routine }) => {
                explain(function, reason, routine);
                status
            }
        }
    }
}

macro_rules! returned_as_is {
    ($($type:ty),*) => {$(
        impl Returned for $type {
            type C = Self;

            fn panicked(function: &str) -> Self {
                abort_after_panic(function)
            }

            #[inline]
            fn into_c(self, _: &str) -> Self {
                self
            }
        }
    )*};
}
returned_as_is!((), u32, u64, i64);

#[inline(always)]
pub fn call<T: Returned>(function: &str, body: impl FnOnce() -> T) -> T::C {
    // Converted inside, so that what comes out fits a register.
    let result =
        survive_panic(|| body().into_c(function), || T::panicked(function).into_c(function));
    if client::may_be_pending() { finish(result) } else { result }
}

#[cold]
#[inline(never)]
fn finish<C>(result: C) -> C {
    client::finish().map_or(result, |exception| exception.throw())
}

/// Whatever a function without a status returned, its caller would take it for the true result.
#[cold]
fn abort_after_panic(function: &str) -> ! {
    say(format_args!("{function}: a bug in the runtime made it panic, and it has no way to fail"));
    std::process::abort()
}

/// A failure is printed if its status hides the cause, and otherwise only logged.
#[cold]
fn explain(function: &str, reason: Box<str>, is_routine: bool) {
    match is_routine {
        true => tracing::info!("{function}: {reason}"),
        false => say(format_args!("{function}: {reason}")),
    }
}

#[inline]
fn log_status(function: &str, status: Status) -> Status {
    #[cold]
    fn log(function: &str, status: Status) {
        if status != Status::INFO_BREAK {
            tracing::info!("{function}: {status}");
        }
    }
    if tracing::level_enabled!(tracing::Level::INFO) {
        log(function, status);
    }
    status
}
