//! String tables in which a name shares the end of another, as `.text` does with `.rela.text`.
//!
//! Names are sorted when a partition is merged. Writing them takes one pass, whichever of them are left out.

use std::cmp::Reverse;

/// A name and what it belongs to.
pub struct Sorted<N, T> {
    pub name: N,
    pub owner: T,
    /// Whether any name before it ends with it.
    pub is_suffix: bool,
}

/// Sorts names as if they were read backwards, longer ones first.
pub fn sort<'n, T>(named: impl Iterator<Item = (&'n [u8], T)>) -> impl Iterator<Item = Sorted<&'n [u8], T>> {
    let last_bytes = |name: &[u8]| {
        let end = &name[name.len().saturating_sub(8)..];
        let mut word = [0; 8];
        word[8 - end.len()..].copy_from_slice(end);
        Reverse(u64::from_le_bytes(word))
    };
    let mut keyed: Vec<_> = named.map(|(name, owner)| (last_bytes(name), name, owner)).collect();
    keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| b.1.iter().rev().cmp(a.1.iter().rev())));
    let mut previous: &[u8] = &[];
    keyed.into_iter().map(move |(_, name, owner)| {
        let is_suffix = std::mem::replace(&mut previous, name).ends_with(name);
        Sorted { name, owner, is_suffix }
    })
}

/// A table that is being written into a file of zeros.
pub struct Strings<'n> {
    start: usize,
    pub size: usize,
    previous: &'n [u8],
}

impl<'n> Strings<'n> {
    pub fn new(start: usize) -> Self {
        Self { start, size: 1, previous: &[] }
    }

    /// Returns the name's offset in the table.
    pub fn add(&mut self, file: &mut [u8], name: &'n [u8], may_be_suffix: bool) -> u32 {
        if name.is_empty() {
            return 0;
        }
        if !(may_be_suffix && self.previous.ends_with(name)) {
            file[self.start + self.size..][..name.len()].copy_from_slice(name);
            (self.size, self.previous) = (self.size + name.len() + 1, name);
        }
        (self.size - name.len() - 1) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_shares_the_end_of_one_that_is_written() {
        let names = ["left out.text", ".text", "", "one.long.ending", "two.long.ending", "long.ending", ".rela.text"];
        let (mut file, mut strings) = (vec![0; 100], Strings::new(0));
        for Sorted { name, is_suffix, .. } in sort(names.iter().map(|name| (name.as_bytes(), ()))) {
            if !name.starts_with(b"left") {
                let offset = strings.add(&mut file, name, is_suffix) as usize;
                assert_eq!(file[offset..].split(|&byte| byte == 0).next(), Some(name));
            }
        }
        assert_eq!(&file[..strings.size], b"\0.rela.text\0two.long.ending\0one.long.ending\0");
    }
}
