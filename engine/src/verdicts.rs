//! What a linker has decided about the symbols of one input.

use bincode::{Decode, Encode};
use optd_jobs::Blob;
use rustc_hash::FxHashMap;

bitflags::bitflags! {
    /// LLVM's `lto::SymbolResolution`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Verdict: u8 {
        /// This input's definition is the one that counts.
        const PREVAILING = 1;
        /// The definition is in the linker's output, and nothing can replace it at load time.
        const FINAL = 1 << 1;
        /// Something other than the inputs' IR may refer to it.
        const VISIBLE = 1 << 2;
        /// `--wrap`, `--defsym` or a script gives the name another meaning.
        const REDEFINED = 1 << 3;
    }
}

/// A verdict for each global symbol. It is compared by its digest, and looked into only when that has changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Verdicts(Blob);

impl Verdicts {
    /// The names are those of the IR.
    pub fn new<'n>(symbols: impl IntoIterator<Item = (&'n [u8], Verdict)>) -> Self {
        let mut bytes = Vec::new();
        for (name, verdict) in symbols {
            bytes.push(verdict.bits());
            bytes.extend((name.len() as u32).to_le_bytes());
            bytes.extend(name);
        }
        Self(Blob::new(bytes))
    }

    /// The verdict on each of `names`, if there is one.
    pub(crate) fn on<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<Option<Verdict>> {
        let bytes = self.0.bytes().unwrap_or_default();
        let mut rest = &*bytes;
        let entries = std::iter::from_fn(|| {
            let (&[verdict, length @ ..], after) = rest.split_first_chunk::<5>()?;
            let (name, after) = after.split_at_checked(u32::from_le_bytes(length) as usize)?;
            rest = after;
            Some((name, Verdict::from_bits_truncate(verdict)))
        });
        let by_name: FxHashMap<&[u8], Verdict> = entries.collect();
        names.map(|name| by_name.get(name.as_bytes()).copied()).collect()
    }
}
