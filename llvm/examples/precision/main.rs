//! Measures optd's analyses on whole modules, without the cache around them. See `docs/analyses.md`.

mod compare;
mod error;
mod module;
mod printed;
mod timing;
mod whole;

use std::path::Path;
use std::process::ExitCode;

use optd_passes::ir::{Comparison, Function, Op};

use crate::error::Result;
use crate::module::Module;
use crate::whole::Whole;

const USAGE: &str = "\
usage: precision [--missed] FILE...    compare with opt-22, and fail on a contradiction
       precision --timing FILE         time the analyses and the solver
       precision --report FILE         print each function's analyses
       precision --apply IN OUT        write bitcode with the conclusions applied
       precision --check IN OUT        write bitcode that traps on a false claim
       precision --check-wrong IN OUT  the same, with claims from a rule that takes `<` for `<=`";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let outcome = match arguments[..] {
        ["--timing", file] => timing::run(Path::new(file)),
        ["--report", file] => report(Path::new(file)),
        [mode @ ("--apply" | "--check" | "--check-wrong"), input, output] => {
            rewrite(mode, Path::new(input), Path::new(output))
        }
        ["--missed", ref files @ ..] if !files.is_empty() => compare::run(files, true),
        [first, ..] if !first.starts_with('-') => compare::run(&arguments, false),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = &outcome {
        eprintln!("precision: {error}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn report(file: &Path) -> Result<()> {
    let module = Module::prepare(file)?;
    let whole = Whole::new(&module, |_| {});
    let solver = whole.solve();
    for (id, _) in whole.functions() {
        if let Some(report) = whole.report(id, &solver) {
            println!("{report}");
        }
    }
    Ok(())
}

fn rewrite(mode: &str, input: &Path, output: &Path) -> Result<()> {
    let module = Module::prepare(input)?;
    let whole = Whole::new(&module, if mode == "--check-wrong" { misread_comparisons } else { |_: &mut Function| {} });
    let solver = whole.solve();
    for (id, _) in whole.functions() {
        let solved = solver.function(id).ok_or("a function was not solved")?;
        if mode == "--apply" {
            module.apply(id, &solved.conclusions())?
        } else {
            module.assert_claims(id, &solved.claims())?
        }
    }
    module.verify()?;
    module.write(output)
}

/// Showing the analyses another operation is the same as giving them a wrong rule for the real one.
fn misread_comparisons(function: &mut Function) {
    for instruction in function.blocks.iter_mut().flat_map(|block| &mut block.instructions) {
        match &mut instruction.op {
            Op::Compare(comparison @ Comparison::Slt, ..) => *comparison = Comparison::Sle,
            Op::Compare(comparison @ Comparison::Ult, ..) => *comparison = Comparison::Ule,
            _ => {}
        }
    }
}
