//! A function's control flow: where its values are defined, its dominator tree and its natural loops.

mod body;
mod dominators;
mod loops;

pub(crate) use self::body::Body;
pub(crate) use self::loops::Loops;
