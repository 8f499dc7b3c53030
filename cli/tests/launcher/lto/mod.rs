//! Links with bitcode among their inputs.

mod build_systems;
mod debug;
mod edits;
mod handover;
mod messages;
mod programs;
mod reports;
mod resolutions;
mod reuse;
mod support;
