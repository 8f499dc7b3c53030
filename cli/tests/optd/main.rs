//! Tests through the real binaries, real LLVM and real linkers. Each has an instance of its own.

mod commands;
mod corpus;
mod daemon;
mod debug;
mod edits;
mod generated;
mod inputs;
mod programs;
mod real;
mod solver;
mod support;
mod watch;
