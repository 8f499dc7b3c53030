//! Times the analyses and the solver on one module, and on ten copies of it as one program.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use optd_passes::ir::{Function, Op, Operand, Terminator};
use optd_passes::{Constant, Definition, Int, Record, SymbolId, analyze};

use crate::error::Result;
use crate::module::Module;
use crate::whole::{Whole, digest, encode};

const REPEATS: usize = 3;

/// The system's allocator, counting the bytes in use.
struct Counting;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // The example has one thread, and a locked addition would distort the times.
        let in_use = IN_USE.load(Relaxed) + layout.size();
        IN_USE.store(in_use, Relaxed);
        PEAK.store(PEAK.load(Relaxed).max(in_use), Relaxed);
        // SAFETY: the caller's promises are those that the system's allocator needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.store(IN_USE.load(Relaxed) - layout.size(), Relaxed);
        // SAFETY: the pointer came from `alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The CPU time of this thread in milliseconds, which other work on the machine changes little.
fn cpu_time() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec` that may be written.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    1e3 * time.tv_sec as f64 + time.tv_nsec as f64 / 1e6
}

fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = cpu_time();
    let result = std::hint::black_box(work());
    let elapsed = cpu_time() - start;
    drop(result);
    elapsed
}

/// The least time in milliseconds, and the peak of the memory taken in megabytes.
fn measure<T>(work: impl Fn() -> T) -> (f64, f64) {
    let before = IN_USE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let time = (0..REPEATS).map(|_| milliseconds(&work)).fold(f64::INFINITY, f64::min);
    (time, (PEAK.load(Relaxed) - before) as f64 / 1e6)
}

pub fn run(file: &Path) -> Result<()> {
    let module = Module::prepare(file)?;
    let whole = Whole::new(&module, |_| {});
    let lower = || whole.functions().map(|(id, it)| (id, module.lower(id, &it.bindings))).collect::<Vec<_>>();
    let bodies = lower();
    let encoded: Vec<_> = whole.functions().map(|(_, function)| encode(&function.record)).collect();
    let decode = |bytes: &Vec<u8>| bincode::decode_from_slice::<Record, _>(bytes, bincode::config::standard());
    let expressions: usize = whole.functions().map(|(_, function)| function.record.expressions()).sum();
    println!("functions: {}, with {expressions} expressions", bodies.len());
    println!("records: {:.2} MB", encoded.iter().map(Vec::len).sum::<usize>() as f64 / 1e6);
    println!("lower: {:.0} ms", measure(lower).0);
    println!("analyze: {:.0} ms", measure(|| bodies.iter().map(|(_, body)| analyze(body)).collect::<Vec<_>>()).0);
    println!("decode: {:.0} ms", measure(|| encoded.iter().map(decode).collect::<Vec<_>>()).0);
    println!("solve from nothing: {:.0} ms", measure(|| whole.solve()).0);
    edits(&whole, &bodies);

    let [one, ten] = [1, 10].map(|copies| measure(|| replicated(&whole, &bodies, copies).solve()));
    println!("analyze and solve: {:.0} ms, {:.1} MB", one.0, one.1);
    println!("ten times the functions: {:.1} times the time, {:.1} times the memory", ten.0 / one.0, ten.1 / one.1);
    Ok(())
}

/// Edits each function in turn.
fn edits(whole: &Whole, bodies: &[(SymbolId, Function)]) {
    let mut solver = whole.solve();
    println!("solver with records: {:.1} MB", solver.footprint() as f64 / 1e6);
    let mut times = Vec::new();
    for (id, body) in bodies {
        let original = whole.symbols[id.index()].clone();
        let mut edited = original.clone();
        if let Definition::Function(function) = &mut edited.definition {
            function.record = Arc::new(analyze(&with_other_literals(body)));
            function.digest = digest(&function.record);
        }
        let mut solve_with = |symbol| {
            solver.set(*id, Some(symbol));
            solver.forget(*id);
            milliseconds(|| solver.solve())
        };
        let time_edit = |_| [edited.clone(), original.clone()].map(&mut solve_with)[0];
        times.push((0..REPEATS).map(time_edit).fold(f64::INFINITY, f64::min));
    }
    times.sort_by(f64::total_cmp);
    if let Some(worst) = times.last() {
        let (median, p90) = (times[times.len() / 2], times[times.len() * 9 / 10]);
        println!(
            "solve after one of {} edits: median {median:.2} ms, p90 {p90:.2} ms, worst {worst:.1} ms",
            times.len()
        );
    }
}

/// Adds one to each literal that the function passes or returns, so that the edit spreads.
fn with_other_literals(body: &Function) -> Function {
    let bump = |operand: &mut Operand| {
        if let Operand::Int(value) = operand {
            *value = Int::new(value.width(), value.to_i128().unwrap_or(0).wrapping_add(1));
        }
    };
    let mut body = body.clone();
    for block in &mut body.blocks {
        for instruction in &mut block.instructions {
            if let Op::Call(call) = &mut instruction.op {
                for argument in &mut call.arguments {
                    bump(&mut argument.value);
                }
            }
        }
        if let Terminator::Return(Some(result)) = &mut block.terminator {
            bump(result);
        }
    }
    body
}

/// One program of several copies, each analyzed anew.
fn replicated(original: &Whole, bodies: &[(SymbolId, Function)], copies: usize) -> Whole {
    let mut program = Whole { symbols: Vec::new() };
    for copy in 0..copies {
        let base = program.symbols.len() as u32;
        let mut symbols = original.symbols.clone();
        for symbol in &mut symbols {
            symbol.name = format!("{}.{copy}", symbol.name).into();
            if let Definition::Global(Constant::Address(target)) = &mut symbol.definition {
                target.0 += base;
            }
        }
        for (id, body) in bodies {
            if let Definition::Function(function) = &mut symbols[id.index()].definition {
                function.record = Arc::new(analyze(body));
                for bound in &mut function.bindings {
                    bound.0 += base;
                }
            }
        }
        program.symbols.append(&mut symbols);
    }
    program
}
