//! Runs the kernels of `kernels/` on the interpreter alone, with a bus of plain memory.

mod arithmetic;
mod control;
mod conversions;
mod encodings;
mod instructions;
mod loads;
mod machine;
mod matrices;
mod registers;
mod steps;
mod transposing_loads;
