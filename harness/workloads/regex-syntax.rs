// Becomes a module of the crate. Parsing, translating, Unicode classes, literal extraction and printing.

use std::string::{String, ToString};
use std::{format, println};

use crate::hir::literal::Extractor;
use crate::hir::{Class, Hir, HirKind};
use crate::utf8::Utf8Sequences;

const PIECES: [&str; 12] = [
    r"(?i)stra(ß|ss)e",
    r"\p{Greek}+",
    r"[\w&&[^\d]]{2,5}",
    r"(?P<year>\d{4})-(\d\d)",
    r"foo|foobar|fo[a-f]",
    r"^\s*#.*?$",
    r"(?x) a b # comment
      c",
    r"[[:alpha:]--[aeiou]]",
    r"\bword\b",
    r"(a|b|c){3}d",
    r"[z-a]",
    r"\x{1F600}|\u00e4",
];

fn byte_ranges(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().take(16).map(|range| Utf8Sequences::new(range.start(), range.end()).count()).sum()
        }
        kind => kind.subs().iter().map(byte_ranges).sum(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let (mut printed, mut literals, mut ranges, mut errors, mut longest) = (0, 0, 0, String::new(), 0);
    let mut seed = 7_usize;
    for _ in 0..400 {
        let mut pattern = String::new();
        for _ in 0..4 {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            pattern += &format!("(?:{})", PIECES[(seed >> 33) % PIECES.len()]);
        }
        printed += crate::ast::parse::Parser::new().parse(&pattern).map_or(0, |ast| ast.to_string().len());
        match crate::parse(&pattern) {
            Ok(hir) => {
                printed += hir.to_string().len();
                literals += Extractor::new().extract(&hir).len().unwrap_or(0);
                ranges += byte_ranges(&hir);
                longest = longest.max(hir.properties().minimum_len().unwrap_or(0));
            }
            Err(error) => errors += &error.to_string(),
        }
    }
    println!("printed {printed}\nliterals {literals}\nranges {ranges}\nerrors {}\nlongest {longest}", errors.len());
    0
}
