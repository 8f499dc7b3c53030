//! Every error ends the example with its message.

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
