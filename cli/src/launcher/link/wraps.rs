//! `--wrap` of a symbol that bitcode defines, under the linkers that use LLVM's plugin.
//!
//! They wrap only what an object leaves undefined. So what they wrap depends on how LTO divides the program into objects,
//! and optd divides it in another way.

use std::borrow::Cow;
use std::collections::BTreeSet;

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian, elf, pod};
use optd_engine::Verdict;

use super::resolutions::Loaded;
use super::stubs::Stubs;

/// Full LTO makes one object, and wraps no reference within it. Returns the wrapped symbols to which that applies.
///
/// Between that object and the thin modules nothing is inlined, and everything is wrapped.
pub fn settle<'w>(wrapped: &'w [Vec<u8>], stubs: &Stubs<'_>, loaded: &mut [Loaded]) -> Vec<&'w [u8]> {
    let bitcode = |module: &Loaded| &stubs.modules[module.number].bitcode;
    let mut unwrapped = Vec::new();
    for name in wrapped {
        let position = |module: &Loaded| bitcode(module).symbols.iter().position(|symbol| symbol.name == name);
        let mentions: Vec<_> = (0..loaded.len()).filter_map(|index| Some((index, position(&loaded[index])?))).collect();
        let prevails =
            |&&(module, symbol): &&(usize, usize)| loaded[module].verdicts[symbol].contains(Verdict::PREVAILING);
        let Some(&(module, symbol)) = mentions.iter().find(prevails) else { continue };
        let kinds: BTreeSet<bool> = mentions.iter().map(|&(module, _)| bitcode(&loaded[module]).is_thin).collect();
        if kinds.len() > 1 {
            loaded[module].verdicts[symbol] |= Verdict::REDEFINED;
        } else if kinds.contains(&false) {
            unwrapped.push(&**name);
        }
    }
    unwrapped
}

/// Has the object refer to each of `names` as `__real_NAME`, which is how the linker is told not to wrap it.
pub fn bypass<'o>(object: &'o [u8], names: &[&[u8]]) -> Option<Cow<'o, [u8]>> {
    if names.is_empty() {
        return Some(object.into());
    }
    let endian = LittleEndian;
    let sections = FileHeader64::<LittleEndian>::parse(object).ok()?.sections(endian, object).ok()?;
    let symbols = sections.symbols(endian, object, elf::SHT_SYMTAB).ok()?;
    let table = sections.section(symbols.string_section()).ok()?;
    let (mut patched, mut strings) = (object.to_vec(), table.data(endian, object).ok()?.to_vec());
    let mut overwrite = |old: &[u8], new: &[u8]| {
        patched[old.as_ptr().addr() - object.as_ptr().addr()..][..new.len()].copy_from_slice(new);
    };
    for symbol in symbols.iter().filter(|symbol| symbol.is_undefined(endian)) {
        let name = symbols.symbol_name(endian, symbol).ok()?;
        if names.contains(&name) {
            overwrite(pod::bytes_of(&symbol.st_name), &u32::try_from(strings.len()).ok()?.to_le_bytes());
            strings.extend([b"__real_", name, b"\0"].concat());
        }
    }
    overwrite(pod::bytes_of(&table.sh_offset), &(object.len() as u64).to_le_bytes());
    overwrite(pod::bytes_of(&table.sh_size), &(strings.len() as u64).to_le_bytes());
    patched.extend(strings);
    Some(patched.into())
}
