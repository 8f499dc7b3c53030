mod edits;

use super::*;
use crate::ir::{BinaryOp, Comparison, Function, NoWrap, Op, Operand, Type};
use crate::testing::arithmetic::Bits;
use crate::testing::build::{self, INT, Item, WIDTH, Writer, argument, caller, classifier, counter, int, program};
use crate::testing::generate::Random;
use crate::testing::interpret::{Findings, Interpreter};
use crate::{Constant, Int, Record, Slot, ValueId, analyze};

fn solve(items: &[Item]) -> Solver {
    build::solve(program(items))
}

fn solved(solver: &Solver, index: usize) -> SolvedFunction<'_> {
    solver.function(SymbolId::new(index)).unwrap()
}

fn set_all(solver: &mut Solver, symbols: Vec<Symbol>) -> Update {
    for (index, symbol) in symbols.into_iter().enumerate() {
        solver.set(SymbolId::new(index), Some(symbol));
    }
    solver.solve()
}

fn number(value: i128) -> Fact {
    Fact::int(&Int::new(WIDTH, value))
}

/// Runs random programs against what the solver makes of them once `misread` has had its way.
fn interpret(seeds: u64, misread: fn(&mut Op)) -> Findings {
    let mut total = Findings::default();
    for seed in 0..seeds {
        let mut random = Random(seed);
        let items = random.items();
        let mut shown = items.clone();
        for item in &mut shown {
            if let Item::Exported(function) | Item::Local(function) = item {
                for it in function.blocks.iter_mut().flat_map(|block| &mut block.instructions) {
                    misread(&mut it.op);
                }
            }
        }
        let solver = solve(&shown);
        let interpreter = Interpreter::new(&items, &solver);
        for _ in 0..12 {
            let arguments = [random.number(), random.number()].map(|value| Some(Bits::new(WIDTH, value)));
            let Ok(findings) = interpreter.run(0, &arguments, &mut random) else { continue };
            total.violations.extend(findings.violations.first().map(|violation| format!("seed {seed}: {violation}")));
            total.verdicts_checked += findings.verdicts_checked;
            total.exact_counts_checked += findings.exact_counts_checked;
        }
    }
    total
}

#[test]
fn facts_agree_with_an_interpreter() {
    let findings = interpret(3000, |_| {});
    assert_eq!(findings.violations.first(), None);
    assert!(findings.verdicts_checked > 1000 && findings.exact_counts_checked > 100);
}

/// Showing the analyses another operation is the same as giving them a wrong rule for the real one.
#[test]
fn the_interpreter_catches_a_wrong_rule() {
    let wrong_comparison = |op: &mut Op| {
        if let Op::Compare(comparison @ Comparison::Ule, ..) = op {
            *comparison = Comparison::Ult;
        }
    };
    let invented_flags = |op: &mut Op| {
        if let Op::Binary(BinaryOp::Add, flags, ..) = op {
            flags.signed = true;
        }
    };
    assert!(!interpret(200, wrong_comparison).violations.is_empty());
    assert!(!interpret(200, invented_flags).violations.is_empty());
}

/// Item `i` goes to position `places[i]`.
fn shuffled(items: &[Item], places: &[usize]) -> Vec<Symbol> {
    let bindings: Vec<_> = places.iter().map(|&place| SymbolId::new(place)).collect();
    let mut symbols: Vec<_> =
        items.iter().enumerate().map(|(index, item)| (places[index], item.symbol(index, bindings.clone()))).collect();
    symbols.sort_by_key(|symbol| symbol.0);
    symbols.into_iter().map(|symbol| symbol.1).collect()
}

#[test]
fn records_are_deterministic_and_survive_encoding() {
    let config = bincode::config::standard();
    for function in (0..50).flat_map(|seed| Random(seed).items()).filter_map(|item| item.body().cloned()) {
        let bytes = bincode::encode_to_vec(analyze(&function), config).unwrap();
        assert_eq!(bincode::decode_from_slice::<Record, _>(&bytes, config).unwrap(), (analyze(&function), bytes.len()));
    }
}

#[test]
fn an_argument_that_leaves_the_verdict_alone_leaves_the_conclusions_alone() {
    let conclusions =
        |n| solved(&solve(&[Item::Exported(caller(1, &[int(n)])), Item::Local(classifier())]), 1).conclusions();
    assert_eq!((conclusions(3).verdicts.len(), conclusions(3).constants.len()), (1, 0));
    assert_eq!(conclusions(3), conclusions(4));
    assert_ne!(conclusions(3), conclusions(12));
}

#[test]
fn a_changed_global_forgets_only_what_it_reaches() {
    let items = |limit| [Item::Exported(counter(2)), Item::Exported(classifier()), Item::Constant(limit)];
    let mut solver = Solver::new();
    let first = set_all(&mut solver, program(&items(5))).counters;
    assert_eq!(first, Counters { functions_new: 2, steps: first.steps, ..Counters::default() });
    let expressions = (analyze(&counter(2)).expressions() + analyze(&classifier()).expressions()) as u64;
    let again = set_all(&mut solver, program(&items(5)));
    assert_eq!(again.counters, Counters { expressions_kept: expressions, ..Counters::default() });
    assert_eq!(again.changed, []);

    let update = set_all(&mut solver, program(&items(9)));
    assert_eq!(update.changed, [SymbolId(0)]);
    let reach = crate::reach(&analyze(&counter(2)), crate::Source::Slot(Slot(2)), &|_| String::new());
    assert_eq!(update.counters.functions_evaluated_again, 1);
    assert_eq!(update.counters.expressions_forgotten, reach.expressions_forgotten);
    assert_eq!(update.counters.expressions_kept, expressions - reach.expressions_forgotten);
    assert_eq!(solved(&solver, 0).result(), number(9));

    solver.forget(SymbolId(1));
    assert_eq!(solver.solve().counters.functions_new, 1);
}

/// `fn(n, k) { if n == 0 { k } else { slot(n - 1, k) } }`
fn countdown(slot: u32) -> Function {
    let mut writer = Writer::new(2);
    let (entry, is_done) = (writer.current(), writer.compare(Comparison::Eq, &argument(0), &int(0)));
    let done = writer.block();
    writer.returns(&argument(1));
    let again = writer.block();
    writer.branch(entry, &is_done, done, again);
    let less = writer.binary(BinaryOp::Sub, NoWrap::NONE, &argument(0), &int(1));
    let result = writer.call(slot, &[less, argument(1)]);
    writer.finish(&result)
}

#[test]
fn constants_pass_through_mutual_recursion() {
    let solver =
        solve(&[Item::Exported(caller(1, &[int(9), int(7)])), Item::Local(countdown(2)), Item::Local(countdown(1))]);
    assert_eq!(solved(&solver, 2).fact(ValueId(1)), number(7));
    assert_eq!(solved(&solver, 0).result(), number(7));
}

#[test]
fn nothing_crosses_a_call_that_is_not_plain() {
    let facts = |edit: fn(&mut crate::ir::Call), adjust: fn(&mut FunctionSymbol)| {
        let mut main = caller(1, &[int(3)]);
        let Op::Call(call) = &mut main.blocks[0].instructions[0].op else { panic!("not a call") };
        edit(call);
        let mut program = program(&[Item::Exported(main), Item::Local(classifier())]);
        let Definition::Function(callee) = &mut program[1].definition else { panic!("not a function") };
        adjust(callee);
        let solver = build::solve(program);
        [solved(&solver, 1).fact(ValueId(0)), solved(&solver, 0).result()].map(|fact| fact.as_int().is_some())
    };
    assert_eq!(facts(|_| {}, |_| {}), [true, true]);
    assert_eq!(facts(|call| call.matches_callee = false, |_| {}), [false, false]);
    assert_eq!(facts(|call| call.arguments.clear(), |_| {}), [false, false]);
    assert_eq!(facts(|call| call.arguments[0].ty = Type::Other, |_| {}), [false, false]);
    assert_eq!(facts(|call| call.arguments[0].value = Operand::Unknown, |_| {}), [false, false]);
    assert_eq!(facts(|call| call.pinned = true, |_| {}), [true, false]);
    assert_eq!(facts(|_| {}, |callee| callee.all_callers_known = false), [false, false]);
    assert_eq!(facts(|_| {}, |callee| callee.exact_definition = false), [true, false]);
}

#[test]
fn an_address_is_concluded_by_its_current_position() {
    let mut getter = Writer::new(0).finish(&Operand::Address(Slot(2)));
    let mut user = caller(1, &[]);
    (getter.result, user.result, user.blocks[0].instructions[0].ty) =
        (Type::Pointer(64), Type::Pointer(64), Type::Pointer(64));
    let (items, mut solver) = ([Item::Exported(user), Item::Local(getter), Item::Variable], Solver::new());
    for places in [[0, 1, 2], [2, 0, 1]] {
        set_all(&mut solver, shuffled(&items, &places));
        let mut conclusions = solved(&solver, places[0]).conclusions();
        assert_eq!(conclusions.localize(), [SymbolId::new(places[2])]);
        assert_eq!(conclusions.constants, [(ValueId(1), Constant::Address(SymbolId(0)))]);
    }
    let mut ambiguous = program(&items);
    ambiguous[2].name = ambiguous[1].name.clone();
    set_all(&mut solver, ambiguous);
    assert!(solved(&solver, 0).conclusions().is_empty());
}

#[test]
fn long_call_chains_and_cycles_need_no_stack() {
    const LENGTH: usize = 20_000;
    let mut writer = Writer::new(1);
    let result = writer.call(0, &[argument(0)]);
    let link = Item::Local(writer.finish(&result)).symbol(0, Vec::new());
    let chain = |last: Symbol| {
        let mut symbols = vec![Item::Exported(caller(0, &[int(3)])).symbol(0, vec![SymbolId(1)])];
        for index in 1..LENGTH {
            let mut symbol = Symbol { name: format!("link{index}").into(), ..link.clone() };
            if let Definition::Function(function) = &mut symbol.definition {
                function.bindings.push(SymbolId::new(index + 1));
            }
            symbols.push(symbol);
        }
        symbols.push(last);
        solved(&build::solve(symbols), 0).result()
    };
    assert_eq!(chain(Item::Local(classifier()).symbol(LENGTH, Vec::new())), number(1));
    assert!(chain(Item::Local(countdown(0)).symbol(LENGTH, vec![SymbolId(1)])).as_int().is_none());
}

#[test]
fn a_huge_function_needs_no_stack() {
    let mut writer = Writer::new(1);
    let (mut value, mut tests) = (argument(0), Vec::new());
    for _ in 0..20_000 {
        let square = writer.binary(BinaryOp::Mul, NoWrap::NONE, &value, &value);
        value = writer.binary(BinaryOp::Add, NoWrap::NONE, &square, &argument(0));
        tests.push((writer.current(), writer.compare(Comparison::Ne, &value, &int(0)), writer.block()));
    }
    writer.returns(&value);
    let bail = writer.block();
    for (from, condition, next) in &tests {
        writer.branch(*from, condition, *next, bail);
    }
    let unknown = writer.push(INT, Op::Opaque(Vec::new()));
    let solver = solve(&[Item::Exported(caller(1, &[int(0)])), Item::Local(writer.finish(&unknown))]);
    assert_eq!(solved(&solver, 1).conclusions().verdicts.len(), 1);
}
