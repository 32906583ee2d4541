//! Declares exports, and keeps panics and Rust's types on this side of them.

mod cancellation;
pub mod client;
mod exception;

use std::panic::{AssertUnwindSafe, catch_unwind};

use hsa_core::report::say;

use crate::library::{Library, running};
use crate::status::{Outcome, Refusal, Status};

/// Declares exported functions: the symbol and its version, the panic boundary, the place in the
/// tools' API table, and the row in `docs/reference/symbols.md`.
///
/// - Every parameter of the C prototype is declared, used or not, since tools are passed them all.
/// - A first parameter `&Library` is not C's. It is the running library, and without one the
///   function returns `NOT_INITIALIZED`.
/// - `#[also(..)]` exports the same code under more names. The memory orders of the signal and
///   queue operations use it, so each has the strongest of them.
/// - `#[in_table]` gives it no symbol. Clients find it in an extension's table.
/// - `#[for_tools]` likewise, but only the API table has it.
/// - `#[state(..)]` gives its row another state than "implemented".
///
/// A callback that runs on the caller's thread is `extern "C-unwind"`, and goes through [`client::call`].
macro_rules! exports {
    ($($(#[$($note:tt)*])? fn $name:ident $parameters:tt $(-> $returned:ty)? $body:block)*) => {
        $(exports!(@names $name [$($($note)*)?], ($($returned)?), $parameters, $body);)*
    };
    (@names $name:ident [state($state:literal)], $returned:tt, $parameters:tt, $body:tt) => {
        exports!(@function [$state] $name, $returned, $parameters, $body);
    };
    (@names $name:ident [for_tools], $returned:tt, $parameters:tt, $body:tt) => {
        const _: () = {
            exports!(@function [] $name, $returned, $parameters, $body);
            _ = $name;
        };
    };
    (@names $name:ident [in_table], $returned:tt, $parameters:tt, $body:tt) => {
        exports!(@function [] $name, $returned, $parameters, $body);
    };
    (@names $name:ident [$(also($($alias:ident),* $(,)?))?], $returned:tt, $parameters:tt, $body:tt) => {
        exports!(@function ["implemented"] $name, $returned, $parameters, $body);
        $($(exports!(@function ["implemented"] $alias, $returned, $parameters, $body);)*)?
    };
    (@function $state:tt $name:ident, $returned:tt,
        ($hsa:ident: &Library $(, $argument:ident: $type:ty)* $(,)?), $body:tt) => {
        exports!(@function $state $name, $returned, ($($argument: $type),*), {
            $crate::boundary::with_library(move |$hsa: &Library| $body)
        });
    };
    (@function $state:tt $name:ident, (), $parameters:tt, $body:tt) => {
        exports!(@function $state $name, (()), $parameters, $body);
    };
    (@function [$($state:literal)?] $name:ident, ($returned:ty),
        ($($argument:ident: $type:ty),* $(,)?), $body:tt) => {
        $(#[doc = $state] #[unsafe(no_mangle)])?
        extern "C-unwind" fn $name($($argument: $type),*) -> <$returned as $crate::boundary::Returned>::C {
            type InC = <$returned as $crate::boundary::Returned>::C;

            #[inline]
            extern "C-unwind" fn own_code($($argument: $type),*) -> InC {
                $crate::boundary::call::<$returned>(stringify!($name), move || $body)
            }

            #[linkme::distributed_slice($crate::tools::FUNCTIONS)]
            static FUNCTION: $crate::tools::Function =
                $crate::tools::Function::new(stringify!($name), own_code as *mut ());

            #[cold]
            #[inline(never)]
            extern "C-unwind" fn through_tools($($argument: $type),*) -> InC {
                type Code = extern "C-unwind" fn($($type),*) -> InC;
                // SAFETY: it is `own_code`, or what a tool has put in its place.
                let target = unsafe { std::mem::transmute::<*mut (), Code>(FUNCTION.target()) };
                let _call = $crate::trace::Call::begin(FUNCTION.name);
                target($($argument),*)
            }

            if $crate::tools::are_present() {
                return through_tools($($argument),*);
            }
            own_code($($argument),*)
        }
        $(exports!(@symbol $state, $name);)?
    };
    (@symbol $state:literal, $name:ident) => {
        // This works only in the module that defines the symbol.
        #[cfg(not(test))]
        std::arch::global_asm!(concat!(
            ".symver ", stringify!($name), ", ", stringify!($name), "@@@ROCR_1"
        ));
        #[cfg(test)]
        const _: () = {
            #[linkme::distributed_slice($crate::exports::table::EXPORTS)]
            static EXPORT: (&str, &str) = (stringify!($name), $state);
        };
    };
}
pub(crate) use exports;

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
        self.map_or_else(|refusal| explain(function, &refusal), |()| Status::SUCCESS)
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

#[inline(always)]
pub fn survive_panic<T>(body: impl FnOnce() -> T, instead: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| instead())
}

/// Whatever a function without a status returned, its caller would take it for the true result.
#[cold]
fn abort_after_panic(function: &str) -> ! {
    say(format_args!("{function}: a bug in the runtime made it panic, and it has no way to fail"));
    std::process::abort()
}

#[inline(always)]
pub fn with_library(body: impl FnOnce(&Library) -> Outcome) -> Outcome {
    let running = running()?;
    // Passing a success on would copy it through memory, which stalls the processor.
    body(&running)?;
    Ok(())
}

/// A failure is printed if its status hides the cause, and otherwise only logged.
#[cold]
fn explain(function: &str, refusal: &Refusal) -> Status {
    match &refusal.reason {
        Some(reason) if !refusal.routine => say(format_args!("{function}: {reason}")),
        Some(reason) => tracing::info!("{function}: {reason}"),
        None if refusal.status == Status::INFO_BREAK => {}
        None => tracing::info!("{function}: {}", refusal.status),
    }
    refusal.status
}
