//! Decides whether a module's assembly still means the same when each function is assembled alone.

use optd_jobs::{Fallback, Reason};
use rustc_hash::FxHashSet;

use super::program::{Form, Program};

/// Directives that leave nothing behind in the assembler for a later function to depend on.
const SELF_CONTAINED: [&str; 33] = [
    "2byte",
    "4byte",
    "8byte",
    "align",
    "ascii",
    "asciz",
    "att_syntax",
    "balign",
    "byte",
    "endr",
    "fill",
    "hword",
    "inst",
    "int",
    "intel_syntax",
    "irp",
    "long",
    "nops",
    "p2align",
    "popsection",
    "previous",
    "pushsection",
    "quad",
    "rept",
    "section",
    "short",
    "skip",
    "space",
    "string",
    "value",
    "word",
    "xword",
    "zero",
];

fn is_identifier(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.')
}

/// Each statement without its labels.
fn statements(assembly: &str) -> impl Iterator<Item = &str> {
    let without_labels = assembly.split(['\n', ';']).map(|mut statement| {
        while let Some((label, rest)) = statement.split_once(':')
            && !label.trim().contains(char::is_whitespace)
        {
            statement = rest;
        }
        statement.trim()
    });
    without_labels.filter(|statement| !statement.is_empty())
}

/// Also pins the symbols that inline assembly may be naming.
pub fn check(program: &mut Program, module_assembly: &str) -> Result<(), Fallback> {
    // libstdc++'s headers pull in the library's initializer with a lone `.globl`.
    let only_declares = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => true,
        [".globl" | ".global", name] => {
            name.chars().all(is_identifier) && program.ids().all(|id| *program[id].symbol.name != *name)
        }
        _ => false,
    };
    if !module_assembly.lines().all(only_declares) {
        return Err(Fallback::new(Reason::ModuleAsm, "the module has top-level assembly"));
    }

    let mut words = FxHashSet::default();
    for id in program.ids() {
        for assembly in program[id].at(Form::Input).into_iter().flat_map(|input| &input.definition.assembly) {
            if let Some(problem) = lasting_effect(assembly) {
                return Err(program.refuse(Reason::InlineAsm, id, &format!("has assembly that uses .{problem}")));
            }
            words.extend(assembly.split(|character| !is_identifier(character)).map(str::to_owned));
        }
    }
    words.remove("");
    for id in program.ids() {
        if program[id].is_defined() && words.contains(&*program[id].symbol.name) {
            program[id].pinned = true;
        }
    }
    Ok(())
}

/// The first directive whose effect may outlast this block of assembly.
fn lasting_effect(assembly: &str) -> Option<String> {
    let mut open_sections = 0;
    for statement in statements(assembly) {
        let word: String = statement.chars().take_while(|&character| is_identifier(character)).collect();
        if statement[word.len()..].trim_start().starts_with('=') {
            return Some("set".into());
        }
        let Some(directive) = word.strip_prefix('.').map(str::to_ascii_lowercase) else { continue };
        if !directive.starts_with("cfi_") && !SELF_CONTAINED.contains(&directive.as_str()) {
            return Some(directive);
        }
        open_sections += i32::from(matches!(&*directive, "section" | "pushsection"));
        open_sections -= i32::from(matches!(&*directive, "previous" | "popsection"));
    }
    (open_sections != 0).then(|| "section".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_directives_that_leave_state_behind_are_refused() {
        for harmless in
            ["rdtsc", "1: .byte 0x0f, 0x31; jmp 1b", ".pushsection x\n.quad 1\n.popsection", "mov %fs:0, $0"]
        {
            assert_eq!(lasting_effect(harmless), None, "{harmless}");
        }
        for (assembly, directive) in
            [("nop; .macro m", "macro"), (".L1: a: .GLOBL a", "globl"), ("n = 3", "set"), (".section x", "section")]
        {
            assert_eq!(lasting_effect(assembly).as_deref(), Some(directive));
        }
    }
}
