//! Tests through the real binaries, real LLVM and real linkers. Each has an instance of its own.

mod access;
mod commands;
mod corpus;
mod daemon;
mod debug;
mod edits;
mod examples;
mod faults;
mod fingerprint;
mod fuzz;
mod generated;
mod inputs;
mod install;
mod limits;
mod load;
mod modes;
mod programs;
mod real;
mod releases;
mod solver;
mod support;
mod surroundings;
mod torture;
mod upgrades;
mod verify;
mod watch;
