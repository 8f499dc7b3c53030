//! Compares optd's analyses with those of `opt-22`, given the same bodies.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::Command;

use optd_passes::{Constant, Fact, FunctionReport, Int, SolvedFunction, SymbolId};

use crate::error::Result;
use crate::module::Module;
use crate::printed::{self, Printed};
use crate::whole::Whole;

/// How many of LLVM's findings optd has too.
#[derive(Default)]
struct Share {
    found: u32,
    total: u32,
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.found, self.total)?;
        if self.total > 0 {
            write!(f, " ({:.1}%)", 100.0 * f64::from(self.found) / f64::from(self.total))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy)]
enum Kind {
    TripCount,
    Predicate,
    Constant,
}

#[derive(Default)]
struct Tally {
    shares: [Share; 3],
    ranges_compared: u32,
    contradictions: u32,
    show_missed: bool,
    /// The file and function being compared.
    place: String,
}

pub fn run(files: &[&str], show_missed: bool) -> Result<()> {
    let mut tally = Tally { show_missed, ..Tally::default() };
    let scratch = tempfile::tempdir()?;
    for file in files {
        tally.compare(file, scratch.path()).map_err(|error| format!("{file}: {error}"))?;
    }
    println!("exact trip counts: {}", tally.shares[Kind::TripCount as usize]);
    println!("predicates: {}", tally.shares[Kind::Predicate as usize]);
    println!("constant arguments and returns: {}", tally.shares[Kind::Constant as usize]);
    println!("ranges compared: {}", tally.ranges_compared);
    println!("contradictions: {}", tally.contradictions);
    if tally.contradictions == 0 { Ok(()) } else { Err("optd and LLVM contradict each other".into()) }
}

/// Runs `opt-22` and returns what its printers wrote, or `None` if it takes too long. They write shared
/// subexpressions out in full, which for some inputs never ends.
fn opt(passes: &str, input: &Path, output: &Path, seconds: u64) -> Result<Option<String>> {
    const TIMED_OUT: i32 = 124;
    let mut command = Command::new("timeout");
    command.args([&seconds.to_string(), "opt-22", &format!("-passes={passes}")]).arg(input).arg("-o").arg(output);
    let run = command.output().map_err(|error| format!("cannot run opt-22: {error}"))?;
    let printed = String::from_utf8_lossy(&run.stderr).into_owned();
    match run.status.code() {
        Some(0) => Ok(Some(printed)),
        Some(TIMED_OUT) => Ok(None),
        _ => Err(format!("opt-22 failed: {printed}").into()),
    }
}

/// Reads `i32 -1` as 4294967295.
fn unsigned(constant: &str) -> Option<u128> {
    let (width, value) = constant.strip_prefix('i')?.split_once(' ')?;
    let value = value.replace("true", "1").replace("false", "0");
    match Int::parse(width.parse().ok()?, &value)?.words()[..] {
        [low] => Some(low.into()),
        [low, high] => Some(u128::from(high) << 64 | u128::from(low)),
        _ => None,
    }
}

impl Tally {
    fn count(&mut self, kind: Kind, is_found: bool, what: impl fmt::Display) {
        self.shares[kind as usize].total += 1;
        self.shares[kind as usize].found += u32::from(is_found);
        if self.show_missed && !is_found {
            println!("missed: {}: {what}", self.place);
        }
    }

    fn contradict(&mut self, what: impl fmt::Display) {
        self.contradictions += 1;
        println!("contradiction: {}: {what}", self.place);
    }

    fn compare(&mut self, file: &str, scratch: &Path) -> Result<()> {
        let (input, output) = (scratch.join("in.bc"), scratch.join("out.bc"));
        let module = Module::prepare(Path::new(file))?;
        let whole = Whole::new(&module, |_| {});
        let functions: Vec<SymbolId> = whole.functions().map(|(id, _)| id).collect();
        for &function in &functions {
            module.name_by_number(function);
        }
        let ids: BTreeMap<String, SymbolId> = module.symbols().map(|id| (module.traits(id).name, id)).collect();

        // LLVM's printers look at one function at a time, so optd gets no more than that.
        module.write(&input)?;
        let seconds = 5 + std::fs::metadata(&input)?.len() / 10_000;
        let Some(printed) = opt("print<scalar-evolution>,print-predicateinfo", &input, &output, seconds)? else {
            println!("skipped: {file}: opt-22 did not finish printing in {seconds} s");
            return Ok(());
        };
        let printed = printed::parse(&printed);
        let isolated = whole.isolated();
        let solver = isolated.solve();
        for (&id, printed) in &printed {
            self.place = format!("{file}: @{}", whole.name(id));
            let (report, solved) = isolated.report(id, &solver).zip(solver.function(id)).ok_or("unknown function")?;
            self.trip_counts(printed, &report);
            self.predicates(printed, &report);
            self.ranges(printed, solved);
        }

        let probes = module.insert_probes(&functions);
        module.write(&input)?;
        opt("ipsccp<no-func-spec>", &input, &output, seconds)?.ok_or("ipsccp did not finish")?;
        let propagated = Module::read(&output)?;
        let constants: BTreeMap<_, _> =
            propagated.constant_probes().into_iter().map(|(at, it)| (probes[at], it)).collect();
        let solver = whole.solve();
        for ((id, argument), theirs) in constants {
            self.place = format!("{file}: @{}", whole.name(id));
            let solved = solver.function(id).ok_or("unknown function")?;
            let what = argument.map_or("result".into(), |argument| format!("argument {argument}"));
            let ours = argument.map_or_else(|| solved.result(), |argument| solved.fact(argument));
            // The two modules number their symbols differently.
            let theirs = theirs.and_then(|constant| match constant {
                Constant::Address(symbol) => ids.get(&propagated.traits(symbol).name).copied().map(Constant::Address),
                other => Some(other),
            });
            self.constant(&whole, &what, &ours, theirs);
        }
        Ok(())
    }

    fn trip_counts(&mut self, printed: &Printed, report: &FunctionReport) {
        for (header, theirs) in &printed.loops {
            let Some(ours) = report.loops.iter().find(|it| it.header == header.to_string()) else {
                if theirs.exact.is_some() {
                    self.count(Kind::TripCount, false, format_args!("loop {header}"));
                }
                continue;
            };
            if let Some(count) = &theirs.exact {
                let is_found = ours.backedge_taken.is_some() || ours.constant.is_some();
                self.count(Kind::TripCount, is_found, format_args!("trip count of {header} is {count}"));
            }
            let number = |text: &Option<String>| text.as_ref()?.parse::<u128>().ok();
            let theirs = [&theirs.exact, &theirs.constant_max].map(|count| unsigned(count.as_ref()?));
            let exceeds =
                |exact: Option<u128>, max: Option<u128>| exact.zip(max).is_some_and(|(exact, max)| exact > max);
            if exceeds(number(&ours.constant), theirs[0].or(theirs[1]))
                || exceeds(theirs[0], number(&ours.constant_max))
            {
                let ours = [&ours.constant, &ours.constant_max];
                self.contradict(format_args!("loop {header} has count and maximum {ours:?}, but LLVM says {theirs:?}"));
            }
        }
    }

    fn predicates(&mut self, printed: &Printed, report: &FunctionReport) {
        let mut ours = BTreeMap::<_, Vec<&str>>::new();
        for it in &report.predicates {
            let edge = it.to.clone().map(|to| (it.from.clone(), to));
            ours.entry((it.subject.clone(), it.tested.clone(), edge)).or_default().push(&it.outcome);
        }
        for theirs in &printed.predicates {
            let edge = theirs.edge.map(|(from, to)| (from.to_string(), to.to_string()));
            let outcomes = ours.get(&(theirs.subject.to_string(), theirs.tested.to_string(), edge));
            let is_found = outcomes.is_some_and(|outcomes| outcomes.contains(&theirs.outcome.as_str()));
            self.count(Kind::Predicate, is_found, format_args!("{theirs:?}"));
            if let Some(outcomes) = outcomes.filter(|_| !is_found) {
                self.contradict(format_args!("{outcomes:?}, but LLVM says {theirs:?}"));
            }
        }
    }

    fn ranges(&mut self, printed: &Printed, solved: SolvedFunction) {
        for (value, from, to) in &printed.ranges {
            let Fact::Range(ours) = solved.fact(*value) else { continue };
            let Some(bounds) = Int::parse(ours.width(), from).zip(Int::parse(ours.width(), to)) else { continue };
            self.ranges_compared += 1;
            if !ours.overlaps(&bounds.0, &bounds.1) {
                self.contradict(format_args!("{value} is {ours}, but LLVM says [{from},{to})"));
            }
        }
    }

    /// `theirs` is `None` for a constant of a kind that optd does not follow, such as a float.
    fn constant(&mut self, whole: &Whole, what: &str, ours: &Fact, theirs: Option<Constant>) {
        // That it never has a value is the stronger finding.
        let is_found = matches!(ours, Fact::Address(_) | Fact::Never) || ours.as_int().is_some();
        self.count(Kind::Constant, is_found, format_args!("{what} is {theirs:?}"));
        let agrees = match (ours, &theirs) {
            (Fact::Range(range), Some(Constant::Int(value))) => range.contains(value),
            (Fact::Range(range), Some(Constant::Null)) => range.contains(&Int::new(range.width(), 0)),
            (Fact::Address(address), Some(Constant::Null)) => !address.non_null,
            (Fact::Address(address), Some(Constant::Address(symbol))) => *address.name == *whole.name(*symbol),
            (Fact::Range(_), Some(Constant::Address(_))) => ours.as_int().is_none(),
            _ => true,
        };
        if !agrees {
            self.contradict(format_args!("{what} is {ours}, but LLVM says {theirs:?}"));
        }
    }
}
