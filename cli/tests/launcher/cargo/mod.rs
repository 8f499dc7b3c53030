//! `optd cargo`, with real cargo and rustc. The workspaces are in `cli/tests/workspaces/`.

mod commands;
mod handover;
mod programs;
mod reuse;
mod suites;
mod support;
