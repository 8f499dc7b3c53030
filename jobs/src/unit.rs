//! The self-contained module that one job works on.

use bincode::{Decode, Encode};

use crate::{Binding, Blob, Comdat, Kind, Name, Settings};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Unit {
    pub settings: Settings,
    /// Those of the inputs whose notes this unit emits. Their module flags yield to those of the settings.
    pub notes: Vec<Blob>,
    /// The first this many members are what the job is about. The rest are there to be looked at.
    pub subjects: u32,
    /// No two have one name, except that arrays with appending linkage do. Those are concatenated in this order.
    pub members: Vec<Member>,
    /// How many origins the bodies mention between them.
    pub origins: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Member {
    /// `None` for a static, which the job knows by its [`placeholder`]. So a static's name, which front ends
    /// number, is in no key, and LLVM cannot take it for a library function.
    pub name: Option<Name>,
    pub kind: Kind,
    pub header: Blob,
    pub binding: Binding,
    pub comdat: Option<Comdat>,
    /// Listed in `llvm.used`, so the linker must keep its section.
    pub retained: bool,
    /// A static function whose address nothing takes, so that it must not get a landing pad.
    pub only_called: bool,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Content {
    /// Defined outside the module.
    Foreign,
    /// Defined in the module, but not shown.
    Hidden,
    /// A variable whose size is shown and whose value is not. `_FORTIFY_SOURCE` needs the difference.
    Sized,
    /// An encoded body, with the member that each of its references means and the index of each of its origins.
    Body(Blob, Vec<u32>, Vec<u32>),
}

pub const PLACEHOLDER_PREFIX: &str = "__optd.";

/// The name under which a job knows its nameless member number `index`.
pub fn placeholder(index: usize) -> String {
    format!("{PLACEHOLDER_PREFIX}{index}_")
}

/// Finds the first placeholder in a name derived from one, such as `.text.__optd.0_`: the text before it, its
/// index and the text after it.
pub fn split_placeholder(name: &str) -> Option<(&str, usize, &str)> {
    let (before, rest) = name.split_once(PLACEHOLDER_PREFIX)?;
    let (index, after) = rest.split_once('_')?;
    Some((before, index.parse().ok()?, after))
}

/// Puts a name in place of each placeholder that has one. What is put in is not searched again.
pub fn replace_placeholders<'n>(text: &str, name: impl Fn(usize) -> Option<&'n str>) -> String {
    let mut parts = text.split(PLACEHOLDER_PREFIX);
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let named = part.split_once('_').and_then(|(index, rest)| Some([name(index.parse().ok()?)?, rest]));
        replaced.extend(named.unwrap_or([PLACEHOLDER_PREFIX, part]));
    }
    replaced
}
