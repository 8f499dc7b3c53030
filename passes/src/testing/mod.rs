//! What the tests share: a reference for arithmetic, a way to write and to generate programs, and an interpreter.

pub mod arithmetic;
pub mod build;
pub mod generate;
pub mod interpret;
