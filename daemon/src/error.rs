//! The error of everything here that a user can ask for.

/// A failure, worded for the user: the thing, the cause and the way out.
#[derive(Clone, Debug, thiserror::Error, bincode::Encode, bincode::Decode)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

/// Puts what was being attempted in front of a lower-level error.
pub trait Context<T> {
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: std::fmt::Display> Context<T> for std::result::Result<T, E> {
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error(format!("{}: {cause}", attempt())))
    }
}
