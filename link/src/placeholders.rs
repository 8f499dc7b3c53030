//! Finds the placeholders by which a piece knows statics, and puts the statics' own names in their place.

use std::borrow::Cow;
use std::ops::Range;

use optd_jobs::{Fallback, PLACEHOLDER_PREFIX};

use super::{PlannedSymbol, malformed};

/// Code generation names further symbols after a global by these prefixes, and gives them that global's linkage.
const COMPANION_PREFIXES: [&str; 3] = ["__cfi_", "__emutls_t.", "__emutls_v."];

/// What the placeholders of one piece stand for.
pub struct Statics<'a> {
    pub symbols: &'a [PlannedSymbol],
    /// See [`crate::PlannedPiece::statics`].
    pub members: &'a [Option<u32>],
}

/// Where the first placeholder is, and its member.
fn find(text: &[u8]) -> Option<(Range<usize>, usize)> {
    let prefix = PLACEHOLDER_PREFIX.as_bytes();
    text.windows(prefix.len()).enumerate().filter(|&(_, window)| window == prefix).find_map(|(start, _)| {
        let rest = &text[start + prefix.len()..];
        let (digits, after) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let member = str::from_utf8(digits).ok()?.parse().ok()?;
        after.starts_with(b"_").then_some((start..text.len() - after.len() + 1, member))
    })
}

impl Statics<'_> {
    fn of_member(&self, member: usize) -> Option<usize> {
        self.members.get(member).copied().flatten().map(|symbol| symbol as usize)
    }

    /// The plan's symbol, if `name` is its placeholder and nothing more.
    pub fn symbol(&self, name: &[u8]) -> Option<usize> {
        find(name).filter(|(place, _)| place.len() == name.len()).and_then(|(_, member)| self.of_member(member))
    }

    /// Whether the symbol is global only because its static is, in a piece.
    pub fn is_companion(&self, name: &[u8]) -> bool {
        COMPANION_PREFIXES
            .iter()
            .any(|prefix| name.strip_prefix(prefix.as_bytes()).and_then(|rest| self.symbol(rest)).is_some())
    }

    /// Borrows a name that has no placeholder. What is put in is not searched again, whatever a static is called.
    pub fn rename<'n>(&self, name: &'n [u8]) -> Result<Cow<'n, [u8]>, Fallback> {
        let (mut renamed, mut rest) = (Vec::new(), name);
        while let Some((place, member)) = find(rest) {
            let symbol = self
                .of_member(member)
                .ok_or_else(|| malformed("a name looks like the placeholder of a static that is not there"))?;
            renamed.extend_from_slice(&rest[..place.start]);
            renamed.extend_from_slice(self.symbols[symbol].name.as_bytes());
            rest = &rest[place.end..];
        }
        Ok(if rest.len() == name.len() { name.into() } else { [&renamed, rest].concat().into() })
    }

    /// The first static whose placeholder is among the bytes. Its name cannot be put in, being of another length.
    pub fn spelled_in(&self, mut bytes: &[u8]) -> Option<&PlannedSymbol> {
        while let Some((place, member)) = find(bytes) {
            if let Some(symbol) = self.of_member(member) {
                return Some(&self.symbols[symbol]);
            }
            bytes = &bytes[place.end - 1..];
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(name: &str) -> PlannedSymbol {
        PlannedSymbol {
            name: name.into(),
            id: 0,
            scope: crate::Scope::Static,
            home: crate::Home::Here,
            required: false,
            address_significant: false,
            bind_locally: false,
        }
    }

    #[test]
    fn every_placeholder_is_replaced_once() {
        let symbols = [planned("__optd.0_"), planned("plain")];
        let statics = Statics { symbols: &symbols, members: &[Some(0), None, Some(1)] };
        for (name, renamed) in [
            (&b"__optd.0_.__optd.2_.cold"[..], &b"__optd.0_.plain.cold"[..]),
            (b"\xff__optd.x__optd.2_", b"\xff__optd.xplain"),
            (b"__optd._ __optd.+2_ __optd.2", b"__optd._ __optd.+2_ __optd.2"),
        ] {
            assert_eq!(statics.rename(name).unwrap(), renamed);
        }
        assert!(statics.rename(b".text.__optd.1_").is_err() && statics.rename(b"__optd.3_").is_err());
        assert_eq!([statics.symbol(b"__optd.2_"), statics.symbol(b"__optd.2_.cold")], [Some(1), None]);
        assert_eq!(&*statics.spelled_in(b"\0__optd.1__optd.2_(%rip)").unwrap().name, "plain");
        assert!(statics.spelled_in(b"__optd.1_ __optd.77_").is_none());
    }
}
