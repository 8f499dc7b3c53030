//! Why DWARF cannot be put together.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its DWARF cannot be read: {0}")]
    Dwarf(#[from] gimli::Error),
    #[error(transparent)]
    Elf(#[from] object::Error),
    #[error("its DWARF has {0}")]
    Unexpected(String),
}

pub type Result<T> = std::result::Result<T, Error>;

pub fn unexpected(what: impl std::fmt::Display) -> Error {
    Error::Unexpected(what.to_string())
}
