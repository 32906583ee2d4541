//! Runs the kernels of `kernels/` on the interpreter alone, with a bus of plain memory.

mod arithmetic;
mod control;
mod encodings;
mod instructions;
mod machine;
