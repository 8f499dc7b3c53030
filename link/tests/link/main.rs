//! Real pieces from `llc`, joined, linked by GNU ld and by lld, and run.

mod apart;
mod sections;
mod support;
mod symbols;
mod unsplit;
