//! `exports!`, and the way from a symbol to its body: through the trace and the tools, if any.

use std::mem::ManuallyDrop;

use crate::library::{Library, running};
use crate::status::Outcome;
use crate::tools::{Function, InWrapper};
use crate::trace::journal;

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
/// A callback that runs on the caller's thread is `extern "C-unwind"`, and goes through `client::call`.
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
            $crate::exports::declare::with_library(move |$hsa: &Library| $body)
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
                let call = $crate::exports::declare::ObservedCall::begin(&FUNCTION);
                // SAFETY: it is `own_code`, or a tool's function, to which the table gives that type.
                let target = unsafe { std::mem::transmute::<*mut (), Code>(call.target) };
                target($($argument),*)
            }

            if $crate::tools::are_present() {
                return through_tools($($argument),*);
            }
            own_code($($argument),*)
        }
        $($crate::boundary::versioned_symbol!($state, $name);)?
    };
}
pub(crate) use exports;

#[inline(always)]
pub fn with_library(body: impl FnOnce(&Library) -> Outcome) -> Outcome {
    let running = running()?;
    // Passing a success on would copy it through memory, which stalls the processor.
    body(&running)?;
    Ok(())
}

/// A call on its way through the trace and the tools. Hundreds of exports share its code.
pub struct ObservedCall {
    pub target: *mut (),
    observers: ManuallyDrop<(Option<InWrapper>, Option<TracedCall>)>,
}

impl ObservedCall {
    #[inline(never)]
    pub fn begin(function: &'static Function) -> Self {
        let traced = TracedCall::begin(function.name);
        let (target, in_wrapper) = function.enter();
        Self { target, observers: ManuallyDrop::new((in_wrapper, traced)) }
    }
}

impl Drop for ObservedCall {
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        unsafe { ManuallyDrop::drop(&mut self.observers) };
    }
}

/// A call that the trace records. Finished work is looked for as it starts and returns, so a client
/// that has seen later work complete also finds the earlier complete, and recorded.
pub struct TracedCall(Option<journal::Call>);

impl TracedCall {
    pub fn begin(function: &'static str) -> Option<Self> {
        journal::is_open().then(|| {
            record_finished_work();
            Self(Some(journal::Call::begin(function)))
        })
    }
}

impl Drop for TracedCall {
    fn drop(&mut self) {
        self.0 = None;
        record_finished_work();
    }
}

fn record_finished_work() {
    if let Ok(hsa) = running() {
        hsa.trace.iter().for_each(|trace| trace.record_finished());
    }
}
