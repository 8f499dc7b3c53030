//! Finds the placeholders by which a piece knows statics, and puts the statics' own names in their place.

use std::borrow::Cow;

use optd_jobs::{Fallback, find_placeholder};

use crate::error::malformed;
use crate::plan::PlannedSymbol;

/// LLVM names further symbols after a global by these prefixes, and gives them that global's linkage.
const COMPANION_PREFIXES: [&str; 4] = ["__cfi_", "__odr_asan_gen_", "__emutls_t.", EMULATED_TLS_PREFIX];

/// Where thread-local storage is emulated, the symbol with this prefix takes the variable's place.
pub const EMULATED_TLS_PREFIX: &str = "__emutls_v.";

/// What the placeholders of one piece stand for.
pub struct Statics<'a> {
    pub symbols: &'a [PlannedSymbol],
    /// See [`crate::PlannedPiece::statics`].
    pub members: &'a [Option<u32>],
}

/// Which of the prefixes a name has, and the rest of it.
pub fn split_companion(name: &[u8]) -> Option<(u8, &[u8])> {
    (0..).zip(COMPANION_PREFIXES).find_map(|(index, prefix)| Some((index, name.strip_prefix(prefix.as_bytes())?)))
}

impl Statics<'_> {
    fn of_member(&self, member: usize) -> Option<usize> {
        self.members.get(member).copied().flatten().map(|symbol| symbol as usize)
    }

    /// The plan's symbol, if `name` is its placeholder and nothing more.
    pub fn symbol(&self, name: &[u8]) -> Option<usize> {
        let (place, member) = find_placeholder(name)?;
        self.of_member(member).filter(|_| place.len() == name.len())
    }

    /// Borrows a name that has no placeholder. What is put in is not searched again, whatever a static is called.
    pub fn rename<'n>(&self, name: &'n [u8]) -> Result<Cow<'n, [u8]>, Fallback> {
        let (mut renamed, mut rest) = (Vec::new(), name);
        while let Some((place, member)) = find_placeholder(rest) {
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
        while let Some((place, member)) = find_placeholder(bytes) {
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
    use crate::plan::{Home, Scope};

    fn planned(name: &str) -> PlannedSymbol {
        PlannedSymbol {
            name: name.into(),
            id: 0,
            scope: Scope::Static,
            home: Home::Here,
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
