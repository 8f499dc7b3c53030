//! Decides what becomes of each piece's section groups.

use object::read::elf::SectionHeader;
use object::{SectionIndex, SymbolIndex, elf};
use optd_jobs::{Comdat, Fallback};
use rustc_hash::{FxHashMap, FxHashSet};

use super::input::{Header, Holds, Input};
use super::malformed;
use super::model::{Group, Object};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Membership {
    Of(usize),
    /// An earlier piece has brought the same group already.
    Repeated,
}

pub struct Groups<'a> {
    comdats: FxHashSet<&'a [u8]>,
    by_name: FxHashMap<Vec<u8>, usize>,
    /// The bytes of each group that code generation makes wherever it is needed, such as a thunk's.
    generated: FxHashMap<usize, Vec<u8>>,
}

impl<'a> Groups<'a> {
    pub fn new(comdats: &'a [Comdat]) -> Self {
        let comdats = comdats.iter().map(|comdat| comdat.name.as_bytes()).collect();
        Self { comdats, by_name: FxHashMap::default(), generated: FxHashMap::default() }
    }

    /// Returns the membership of each section that is in a group.
    pub fn add(&mut self, object: &mut Object, input: &Input<'_>) -> Result<FxHashMap<usize, Membership>, Fallback> {
        let mut memberships = FxHashMap::default();
        for header in input.sections.iter() {
            let Some((flags, members)) = header.group(input.endian, input.data).map_err(malformed)? else { continue };
            let members: Vec<usize> = members.iter().map(|member| member.get(input.endian) as usize).collect();
            let signature = signature(input, header).map_err(malformed)?;
            let is_own = self.comdats.contains(signature);
            let name = if is_own { signature.into() } else { input.statics.rename(signature)? };
            let group = *self.by_name.entry(name.to_vec()).or_insert_with(|| {
                object.groups.push(Group { name: name.to_vec(), flags, signature: 0 });
                object.groups.len() - 1
            });
            // A constructor's entry is in a comdat named after its key, even where the key's own is `nodeduplicate`.
            if is_own {
                object.groups[group].flags = flags;
            } else if object.groups[group].flags != flags && !self.comdats.contains(&*name) {
                return Err(malformed(format!("pieces disagree on the group {}", String::from_utf8_lossy(&name))));
            }

            // Any other group gets the members of every piece, and a symbol that two of them define is an error.
            let mut membership = Membership::Of(group);
            if !is_own && members.iter().filter_map(|&member| input.holds.get(member)).max() == Some(&Holds::Weak) {
                let bytes = contents(input, &members).map_err(malformed)?;
                if self.generated.get(&group) == Some(&bytes) {
                    membership = Membership::Repeated;
                }
                self.generated.insert(group, bytes);
            }
            memberships.extend(members.into_iter().map(|member| (member, membership)));
        }
        Ok(memberships)
    }
}

fn signature<'a>(input: &Input<'a>, group: &Header) -> object::Result<&'a [u8]> {
    let index = SymbolIndex(group.sh_info(input.endian) as usize);
    let symbol = input.symbols.symbol(index)?;
    match input.symbols.symbol_section(input.endian, symbol, index)? {
        Some(section) if symbol.st_type() == elf::STT_SECTION => input.section_name(section),
        _ => input.symbols.symbol_name(input.endian, symbol),
    }
}

/// Without the relocations, in which each piece numbers the symbols in its own way.
fn contents(input: &Input<'_>, members: &[usize]) -> object::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for &member in members {
        let header = input.sections.section(SectionIndex(member))?;
        if header.sh_type(input.endian) != elf::SHT_RELA {
            bytes.extend_from_slice(header.data(input.endian, input.data)?);
        }
    }
    Ok(bytes)
}
