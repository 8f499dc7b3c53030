//! An object's DWARF as `llvm-dwarfdump` reads it, without what depends on layout. Each function must be in a section
//! of its own, so that addresses count from its start.

use std::collections::BTreeMap;

use optd_harness::Sandbox;

/// Removes offsets and indices, and leaves `~` for a location that holds for no address.
const PLAIN: &str = r#"sed -E '
    s/(DW_AT_(type|count|upper_bound|abstract_origin|call_origin|object_pointer|import|specification|containing_type|discr)\t\()0x[0-9a-f]{8,16} ?/\1/
    s/\((indexed \(0x[0-9a-f]+\) [a-z]+ = )?0x[0-9a-f]{8}(: )?$/(/
    s/DW_OP_addrx? 0x[0-9a-f]+/DW_OP_addr/g
    s/^ *\[(0x[0-9a-f]+), \1\): .*/~/
    s/DW_OP_convert \(0x[0-9a-f]+\)/DW_OP_convert/g'"#;

/// Each entry as one line: the names of its ancestors, its tag, and its attributes in order of name.
pub fn entries(sandbox: &Sandbox, object: &str) -> Vec<String> {
    let text = sandbox.shell(&format!("llvm-dwarfdump-22 --debug-info {object} | {PLAIN}"));
    // With line tables alone or several units, LLVM may give a callee that the module defines an empty entry.
    let names_callees = text.contains("DW_AT_type") && text.matches("DW_TAG_compile_unit").count() == 1;
    let (mut entries, mut ancestors) = (Vec::new(), Vec::<String>::new());
    for entry in text.split("\n\n").filter(|entry| entry.contains("DW_TAG_")) {
        let (indentation, rest) = entry.split_once(':').unwrap().1.split_once("DW_TAG_").unwrap();
        let words = |part: &str| {
            let words: Vec<_> = part.split_whitespace().filter(|&word| word != "~").collect();
            words.join(" ").trim_end_matches(')').to_owned()
        };
        let mut parts: Vec<String> = rest.split(" DW_AT_").map(words).collect();
        parts[1..].sort();
        if parts[0].ends_with("call_site") && !names_callees {
            parts.retain(|part| !part.starts_with("call_origin") && !part.starts_with("abstract_origin"));
        }
        let find = |name: &str| parts.iter().find(|part| part.starts_with(name)).cloned();
        let name = ["linkage_name ", "name ", "abstract_origin ", "specification "]
            .into_iter()
            .find_map(find)
            .unwrap_or_default();
        // An instance of an abstract function can stand anywhere.
        let is_instance = parts[0] == "subprogram" && find("abstract_origin ").is_some();
        ancestors.truncate(indentation.len() / 2);
        let path = ancestors.last().filter(|_| !is_instance).cloned().unwrap_or_default();
        ancestors.push(if parts[0] == "compile_unit" { String::new() } else { format!("{path}/{} {name}", parts[0]) });
        if parts[0] == "compile_unit" {
            parts
                .retain(|part| !["_base ", "_pc ", "ranges ", "stmt_list "].iter().any(|layout| part.contains(layout)));
        }
        if parts == ["subprogram"] && !names_callees {
            continue;
        }
        entries.push(format!("{path}: {}", parts.join(", ")));
    }
    entries
}

/// Each sequence of the line table, with every flag of every row, and with files by name.
///
/// LLVM places `is_stmt` by comparing bare line numbers, while in a job no two subprograms share one. So unless the
/// comparison is `exact`, a run of rows with one number only says whether any of them has the flag.
pub fn sequences(sandbox: &Sandbox, object: &str, exact: bool) -> Vec<String> {
    let text = sandbox.shell(&format!("llvm-dwarfdump-22 --debug-line {object}"));
    text.split("debug_line[").skip(1).flat_map(|table| sequences_of_table(table, exact)).collect()
}

fn sequences_of_table(text: &str, exact: bool) -> Vec<String> {
    let file = |entry: &str| {
        let (index, rest) = entry.split_once("]:").unwrap();
        (index.trim().to_owned(), rest.split('"').nth(1).unwrap().to_owned())
    };
    let files: BTreeMap<String, String> = text.split("file_names[").skip(1).map(file).collect();
    let (mut sequences, mut rows) = (Vec::new(), Vec::<Vec<&str>>::new());
    let mut run: Option<usize> = None;
    for row in text.lines().skip(1).filter(|line| line.starts_with("0x")) {
        let mut fields: Vec<&str> = row.split_whitespace().collect();
        fields[3] = &files[fields[3]];
        // These mean nothing without a line.
        if fields[1] == "0" {
            fields[2..4].fill("-");
        } else if !exact {
            let first = *run.insert(run.filter(|&first| rows[first][1] == fields[1]).unwrap_or(rows.len()));
            if let Some(flag) = fields.iter().position(|&field| field == "is_stmt") {
                fields.remove(flag);
                rows.get_mut(first).unwrap_or(&mut fields)[6] = "statement";
            }
        }
        rows.push(fields);
        if row.contains("end_sequence") {
            run = None;
            sequences.push(rows.drain(..).map(|fields| fields.join(" ") + "\n").collect());
        }
    }
    sequences
}

/// Each function's instructions, by its name. The targets of branches are left out, since a piece has relocations
/// where a whole module has none.
pub fn code(sandbox: &Sandbox, object: &str) -> BTreeMap<String, String> {
    let plain = r"sed -E 's/ *(#|\/\/) .*//; s/(0x[0-9a-f]+ )?<.*>$//; s/-?(0x[0-9a-f]+)?\(%rip\)//'";
    let text = sandbox.shell(&format!("llvm-objdump-22 -d --no-show-raw-insn {object} | {plain}"));
    let function = |section: &str| {
        let (name, code) = section.split_once(":\n").unwrap();
        let name = name.trim_start_matches(".unlikely").trim_start_matches(".startup").trim_start_matches('.');
        (name.to_owned(), code.lines().filter(|line| line.starts_with(' ')).collect())
    };
    text.split("Disassembly of section .text").skip(1).map(function).collect()
}

/// The items that `from` has more often than `other`.
pub fn surplus<'a>(from: &'a [String], other: &[String]) -> Vec<&'a str> {
    let mut counts: BTreeMap<&str, i32> = BTreeMap::new();
    other.iter().for_each(|item| *counts.entry(item).or_default() += 1);
    let mut is_left =
        |item: &'a str| counts.get_mut(item).is_none_or(|count| std::mem::replace(count, *count - 1) <= 0);
    from.iter().map(String::as_str).filter(|item| is_left(item)).collect()
}
