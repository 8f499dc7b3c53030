//! The build farm as the pool sees it: how it stands, and a session in which batches of jobs run there.

pub mod session;
pub mod standing;
