//! The self-contained module that one job works on.

use std::ops::Range;
use std::sync::LazyLock;

use bincode::{Decode, Encode};
use memchr::memmem::Finder;

use crate::{Binding, Blob, Comdat, Kind, Name, Parameters, Settings, Slice};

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
    pub unused: Unused,
    pub content: Content,
}

/// What of a symbol the whole program has no use for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Unused {
    /// That of a static function, which must then get no landing pad.
    pub address: bool,
    /// That of a static variable, so that the stores to it can go.
    pub value: bool,
    /// That of a static function, which need not compute it.
    pub result: bool,
    /// Calls of a callee may pass poison for these. For the first subject, a debugger must not show them.
    pub parameters: Parameters,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Content {
    /// Defined outside the module.
    Foreign,
    /// Defined in the module, but not shown.
    Hidden,
    /// A variable whose size is shown and whose value is not. `_FORTIFY_SOURCE` needs the difference.
    Sized,
    /// A constant of which only some bytes are shown.
    Slice(Slice),
    Body(Body),
}

/// An encoded definition, with what its numbers mean in the unit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Body {
    pub bytes: Blob,
    /// The member for each of its references.
    pub references: Vec<u32>,
    pub origins: Vec<u32>,
    pub immediates: Vec<Immediate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Immediate {
    Value(u32),
    /// The job gets only this number for it. Its results and its machine code leave the value open.
    Hole(u32),
}

/// With a hole's number, the name of the absolute symbol that stands for it.
pub const HOLE_PREFIX: &str = "__optd.hole.";

/// With a hole's number added, the constant that stands for it in a piece's debug info.
pub const HOLE_MARK: u64 = 0x6f70_7464_0000_0000;

pub const PLACEHOLDER_PREFIX: &str = "__optd.";

/// The name under which a job knows its nameless member number `index`.
pub fn placeholder(index: usize) -> String {
    format!("{PLACEHOLDER_PREFIX}{index}_")
}

/// Where the first placeholder is among the bytes, and its index.
pub fn find_placeholder(text: &[u8]) -> Option<(Range<usize>, usize)> {
    static PREFIX: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(PLACEHOLDER_PREFIX));
    PREFIX.find_iter(text).find_map(|start| {
        let rest = &text[start + PLACEHOLDER_PREFIX.len()..];
        let (digits, after) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let index = str::from_utf8(digits).ok()?.parse().ok()?;
        after.starts_with(b"_").then_some((start..text.len() - after.len() + 1, index))
    })
}

/// Finds the first placeholder in a name derived from one, such as `.text.__optd.0_`: the text before it, its
/// index and the text after it.
pub fn split_placeholder(name: &str) -> Option<(&str, usize, &str)> {
    let (place, index) = find_placeholder(name.as_bytes())?;
    Some((&name[..place.start], index, &name[place.end..]))
}

/// Puts a name in place of each placeholder that has one. What is put in is not searched again.
pub fn replace_placeholders<'n>(mut text: &str, name: impl Fn(usize) -> Option<&'n str>) -> String {
    let mut replaced = String::new();
    while let Some((place, index)) = find_placeholder(text.as_bytes()) {
        replaced.extend([&text[..place.start], name(index).unwrap_or(&text[place.clone()])]);
        text = &text[place.end..];
    }
    replaced + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_placeholder_writes_is_taken_for_one() {
        assert_eq!(find_placeholder(format!("é{}", placeholder(12)).as_bytes()), Some((2..12, 12)));
        assert_eq!(find_placeholder(b"__optd._ __optd.+2_ __optd.99999999999999999999_ __optd.2"), None);
        assert_eq!(split_placeholder("__optd.x.__optd.3_.cold"), Some(("__optd.x.", 3, ".cold")));
        let name = |index| (index == 0).then_some("__optd.0_!");
        assert_eq!(replace_placeholders("__optd.1_ __optd.0_ __optd.+0_", name), "__optd.1_ __optd.0_! __optd.+0_");
    }
}
