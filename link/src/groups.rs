//! Decides what becomes of each piece's section groups.

use object::read::elf::SectionHeader;
use object::{SectionIndex, SymbolIndex, elf};
use optd_jobs::{Comdat, Fallback};
use rustc_hash::FxHashMap;

use crate::error::malformed;
use crate::input::{Header, Holds, Input};
use crate::model::{Group, Object};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Membership {
    Of(usize),
    /// An earlier piece has brought the same group already.
    Repeated,
}

pub struct Groups<'a> {
    /// The flags of the plan's groups.
    comdats: FxHashMap<&'a [u8], u32>,
    by_name: FxHashMap<Vec<u8>, usize>,
    /// The bytes of each group that code generation makes wherever it is needed, such as a thunk's.
    generated: FxHashMap<usize, Vec<u8>>,
}

impl<'a> Groups<'a> {
    pub fn new(comdats: &'a [Comdat]) -> Self {
        let flags = |comdat: &Comdat| if comdat.deduplicate { elf::GRP_COMDAT } else { 0 };
        let comdats = comdats.iter().map(|comdat| (comdat.name.as_bytes(), flags(comdat))).collect();
        Self { comdats, by_name: FxHashMap::default(), generated: FxHashMap::default() }
    }

    /// Returns the membership of each section that is in a group.
    pub fn add(&mut self, object: &mut Object, input: &Input<'_>) -> Result<FxHashMap<usize, Membership>, Fallback> {
        let mut memberships = FxHashMap::default();
        for header in input.sections.iter() {
            let Some((flags, members)) = header.group(input.endian, input.data).map_err(malformed)? else { continue };
            let members: Vec<usize> = members.iter().map(|member| member.get(input.endian) as usize).collect();
            let signature = signature(input, header).map_err(malformed)?;
            let name = match self.comdats.contains_key(signature) {
                true => signature.into(),
                false => input.statics.rename(signature)?,
            };
            let planned = self.comdats.get(&*name).copied();
            let is_own = planned.is_some();
            let group = *self.by_name.entry(name.to_vec()).or_insert_with(|| {
                object.groups.push(Group {
                    name: name.to_vec(),
                    flags: planned.unwrap_or(flags),
                    signature: 0,
                    is_own,
                });
                object.groups.len() - 1
            });
            if !is_own && object.groups[group].flags != flags {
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
