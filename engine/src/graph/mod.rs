//! A program's symbols and their bodies, as they stay in memory between builds, and the means to keep what is
//! derived from them current.
//!
//! Every write to the [`Graph`] that changes something is logged. A phase plans each of its jobs through a [`View`],
//! which notes what was read, and keeps those notes in [`Readers`]. So it plans again exactly the jobs that read
//! something that the log lists, and no phase states its dependencies by hand.

mod census;
mod copy;
mod entry;
mod facets;
mod ids;
mod lent;
mod readers;
mod symbols;
mod view;

pub use self::census::{Census, Usage};
pub use self::copy::Copied;
pub use self::entry::{Declaration, Defined, Edge, Form, Origin, Outline, Place, Version};
pub use self::facets::Facets;
pub use self::ids::{InputId, SymbolId, Table};
pub use self::lent::Lent;
pub use self::readers::{Readers, SymbolReaders};
pub use self::symbols::{Graph, Slot, fingerprint};
pub use self::view::View;
