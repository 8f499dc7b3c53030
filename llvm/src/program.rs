//! A program's inputs as one module, for when it is compiled whole.

use optd_jobs::{Blob, Failure, Name, Options};
use rustc_hash::FxHashSet;

use crate::global::Global;
use crate::input::{self, Verify};
use crate::ir::Ir;
use crate::machine::Machines;
use crate::unit::expand;
use crate::{linker, lto, shim};

pub fn link(machines: &mut Machines, options: &Options, inputs: &[Blob]) -> Result<Ir, Failure> {
    linker::link(inputs.len(), |context, position| {
        let loaded = input::load_sibling(context, &expand(&inputs[position])?, Verify::Everything);
        let mut ir = loaded.map_err(|failure| match failure {
            Failure::Invalid { message, line, column, .. } => {
                Failure::Invalid { input: position as u32, message, line, column }
            }
            other => other,
        })?;
        if options.strip_debug_info {
            ir.strip_debug_info();
        }
        lto::forget_kind(&ir, options);
        // What must agree is the data layout that each is compiled with, which is its machine's.
        if inputs.len() > 1 {
            machines.for_module(&ir, options)?;
        }
        Ok(ir)
    })
}

/// Makes static all but the exports and what is used out of LLVM's sight: by assembly, or by code not yet generated.
pub fn internalize(ir: &mut Ir, exports: &[Name]) {
    let runtime = shim::runtime_library_symbols(&ir.triple());
    let mut assembly = shim::inline_assembly(ir.native());
    assembly.push(ir.assembly());

    let mut visible: FxHashSet<&str> = exports.iter().map(|name| &**name).collect();
    visible.extend(runtime.iter().map(String::as_str));
    visible.extend(assembly.iter().flat_map(|text| possible_names(text)));
    let is_visible = |global: &Global<'_>| {
        let name = String::from_utf8_lossy(global.name());
        // This mark only tells the code generator to leave the name as it is.
        visible.contains(&*name) || visible.contains(name.trim_start_matches('\u{1}'))
    };
    let visible: Vec<_> = ir.globals().filter(is_visible).map(Global::handle).collect();
    shim::internalize(ir.changing(), &visible);
}

/// Errs towards too many. `$` is both a letter and the mark of an immediate, and a quoted name may hold anything.
fn possible_names(assembly: &str) -> impl Iterator<Item = &str> {
    let words =
        assembly.split(|letter: char| letter.is_ascii() && !letter.is_alphanumeric() && !"_.$".contains(letter));
    let quoted = assembly.lines().flat_map(|line| line.split('"').skip(1));
    words.flat_map(|word| [word, word.trim_start_matches('$')]).chain(quoted)
}
