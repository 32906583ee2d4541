//! Has glibc's loader give a program the runtime that `hsa run` chose, whichever it asks for.
//!
//! A preload answers only to its own SONAME. So this library is named in `LD_AUDIT`, and the loader
//! tells `audit` of every library that it is about to look for. The one request that the loader keeps
//! from it is `dlmopen` of a path, so the library is also preloaded, for `dlmopen` alone.

#![cfg(target_env = "gnu")]

mod audit;
mod dlmopen;
mod file;
mod loaded;
mod runtime;
mod static_tls;
mod valgrind;
