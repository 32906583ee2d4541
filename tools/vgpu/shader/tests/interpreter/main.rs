//! Runs the kernels of `kernels/` on the interpreter alone, with a bus of plain memory.

mod arithmetic;
mod control;
mod conversions;
mod direct;
mod encodings;
mod instructions;
mod machine;
mod matrices;
mod registers;
mod transposing_loads;
