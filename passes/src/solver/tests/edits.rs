//! A solver that follows edits: it finds what a new one would, and works only where they reach.

use crate::ir::{Argument, Call, Comparison, Function, Op, Operand, Type};
use crate::testing::build::{Item, Writer, argument, caller, int, solve};
use crate::testing::generate::{FUNCTIONS, ITEMS, Random};
use crate::{
    Claims, Conclusions, Constant, Definition, Fact, FunctionSymbol, Inputs, Int, Slot, Solver, Symbol, SymbolId,
};

const POINTER: Type = Type::Pointer(64);

fn function_mut(symbol: &mut Symbol) -> Option<&mut FunctionSymbol> {
    if let Definition::Function(function) = &mut symbol.definition { Some(function) } else { None }
}

fn mentions(symbol: &mut Symbol) -> &mut [SymbolId] {
    match &mut symbol.definition {
        Definition::Function(function) => &mut function.bindings,
        Definition::Global(Constant::Address(target)) => std::slice::from_mut(target),
        _ => &mut [],
    }
}

/// Passes on and returns its argument, an address, what a global holds or what a callee returns.
fn pointer_function(random: &mut Random) -> Function {
    let mut writer = Writer::new(1);
    let loaded = writer.push(POINTER, Op::LoadGlobal(Slot::new(FUNCTIONS)));
    let mut values = vec![argument(0), Operand::Address(Slot::new(random.below(ITEMS))), loaded];
    for _ in 0..random.below(3) {
        let arguments = vec![Argument { ty: POINTER, value: random.pick(&values), never_poison: false }];
        let callee = Slot::new(random.below(FUNCTIONS));
        let call = Call { callee, arguments, other_uses: vec![], matches_callee: true, pinned: false };
        values.push(writer.push(POINTER, Op::Call(call)));
    }
    let mut function = writer.finish(&random.pick(&values));
    (function.parameters[0].ty, function.result) = (POINTER, POINTER);
    function
}

/// A program under random edits. The last few ids are called most, so that some have many callers.
struct Editor {
    random: Random,
    symbols: Vec<Option<Symbol>>,
    /// Out of 8, how many bodies deal in pointers.
    pointers: usize,
    /// Out of 16, how many references may lead backwards and close a cycle.
    backwards: usize,
}

impl Editor {
    fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let symbols = vec![None; random.pick(&[4, 8, 8, 16, 48])];
        let (pointers, backwards) = (random.pick(&[0, 2, 8]), random.pick(&[0, 1, 4]));
        let mut editor = Self { random, symbols, pointers, backwards };
        for id in 0..editor.symbols.len() {
            editor.symbols[id] = Some(editor.symbol(id));
        }
        editor
    }

    fn target(&mut self, from: usize) -> SymbolId {
        let len = self.symbols.len();
        SymbolId::new(match self.random.below(16) {
            chance if chance < self.backwards => self.random.below(len),
            10.. => len - 1 - self.random.below(2),
            _ => (from + 1 + self.random.below(4)).min(len - 1),
        })
    }

    /// Sometimes that of another symbol, or one that another has had.
    fn name(&mut self) -> String {
        format!("s{}", self.random.below(6 * self.symbols.len()))
    }

    fn symbol(&mut self, id: usize) -> Symbol {
        let item = match self.random.below(8) {
            0 => self.random.item(FUNCTIONS),
            _ if self.random.below(8) < self.pointers => Item::Local(pointer_function(&mut self.random)),
            1 | 2 => Item::Local(caller(0, &[int(self.random.number()), int(self.random.number())])),
            _ => self.random.item(1),
        };
        let mut symbol = Symbol { name: self.name().into(), ..item.symbol(id, Vec::new()) };
        match function_mut(&mut symbol) {
            Some(function) => {
                function.bindings = (0..ITEMS).map(|_| self.target(id)).collect();
                function.all_callers_known = id > 0 && self.random.below(3 + id * id / 100 * 20) > 0;
            }
            None if self.random.below(8) < self.pointers => {
                symbol.definition = Definition::Global(Constant::Address(self.target(id)));
            }
            None => {}
        }
        symbol
    }

    fn edit(&mut self) {
        let [id, other] = [(); 2].map(|()| self.random.below(self.symbols.len()));
        let Some(mut symbol) = self.symbols[id].take() else {
            self.symbols[id] = Some(self.symbol(id));
            return;
        };
        let (choice, target) = (self.random.below(14), self.target(id));
        match (choice, function_mut(&mut symbol)) {
            (0, _) => return,
            (1, _) => symbol.name = self.name().into(),
            (2, _) => symbol.non_null ^= true,
            (3, _) => symbol.propagate_address ^= true,
            (4, Some(function)) => function.all_callers_known ^= true,
            (5, Some(function)) => function.exact_definition ^= true,
            (6..=8, Some(function)) => function.bindings[self.random.below(ITEMS)] = target,
            (9, _) => {}
            _ => symbol = Symbol { name: symbol.name, ..self.symbol(id) },
        }
        self.symbols[id] = Some(symbol);
        if choice == 9 {
            let mut places = Vec::from_iter(0..self.symbols.len());
            places.swap(id, other);
            self.symbols = moved(&self.symbols, &places);
        }
    }
}

/// The same program, with the symbol `i` at `places[i]`.
fn moved(symbols: &[Option<Symbol>], places: &[usize]) -> Vec<Option<Symbol>> {
    let mut moved = vec![None; symbols.len()];
    for (mut symbol, &place) in symbols.iter().cloned().zip(places) {
        for mention in symbol.iter_mut().flat_map(mentions) {
            *mention = SymbolId::new(places[mention.index()]);
        }
        moved[place] = symbol;
    }
    moved
}

fn set_all(solver: &mut Solver, symbols: &[Option<Symbol>]) {
    for (index, symbol) in symbols.iter().enumerate() {
        solver.set(SymbolId::new(index), symbol.clone());
    }
}

type View = Option<(Inputs, Conclusions, Claims, Fact)>;

/// What the solver says of each symbol `i`, which it holds at `places[i]`.
fn views(solver: &Solver, places: &[usize]) -> Vec<View> {
    let view = |&place: &usize| {
        let solved = solver.function(SymbolId::new(place))?;
        let (mut conclusions, mut claims) = (solved.conclusions(), solved.claims());
        for symbol in conclusions.symbols_mut().chain(claims.conclusions.symbols_mut()) {
            *symbol = SymbolId::new(places.iter().position(|&place| place == symbol.index()).unwrap());
        }
        Some((solved.inputs().clone(), conclusions, claims, solved.result()))
    };
    places.iter().map(view).collect()
}

#[test]
fn neither_history_nor_ids_show() {
    let (mut distant_changes, mut addresses) = (0, 0);
    for seed in 0..250 {
        let (mut editor, mut solver) = (Editor::new(seed), Solver::new());
        let ids = Vec::from_iter(0..editor.symbols.len());
        let (mut places, mut before) = (ids.clone(), vec![None; ids.len()]);
        for step in 0..20 {
            let earlier = editor.symbols.clone();
            for _ in 0..editor.random.pick(&[1, 1, 1, 2, 5]) {
                editor.edit();
                set_all(&mut solver, &editor.symbols);
            }
            if step % 4 == 3 {
                solver.forget(SymbolId::new(editor.random.below(ids.len())));
            }
            let (update, mut fresh) = (solver.solve(), Solver::new());
            places.swap(editor.random.below(ids.len()), editor.random.below(ids.len()));
            places.reverse();
            set_all(&mut fresh, &moved(&editor.symbols, &places));
            fresh.solve();

            let after = views(&solver, &ids);
            assert_eq!(after, views(&fresh, &places), "seed {seed}, step {step}");
            assert_eq!(solver.total.expressions, fresh.total.expressions, "seed {seed}, step {step}");
            for id in ids.iter().copied().filter(|&id| before[id] != after[id]) {
                assert!(update.changed.contains(&SymbolId::new(id)), "seed {seed}, step {step}, symbol {id}");
                distant_changes += usize::from(step > 0 && earlier[id] == editor.symbols[id]);
            }
            addresses += after.iter().flatten().map(|view| view.1.clone().localize().len()).sum::<usize>();
            before = after;
        }
        set_all(&mut solver, &vec![None; ids.len()]);
        solver.solve();
        assert_eq!((solver.total.bytes, solver.address_holders.footprint()), (0, 0), "seed {seed}");
    }
    assert!(distant_changes > 1000 && addresses > 500, "{distant_changes} and {addresses}");
}

/// `fn() { symbol0(first as i32, second) }`
fn wide_caller(first: i128, second: i128) -> Symbol {
    let mut function = caller(0, &[int(first), int(second)]);
    let Op::Call(call) = &mut function.blocks[0].instructions[0].op else { panic!("not a call") };
    call.arguments[0] = Argument { ty: Type::Int(32), value: Operand::Int(Int::new(32, first)), never_poison: false };
    Item::Exported(function).symbol(0, vec![SymbolId(0)])
}

/// `fn(_: i32, n) { n < limit }`, after calling itself if `recurses`.
fn popular(limit: i128, recurses: bool) -> Symbol {
    let mut writer = Writer::new(2);
    let is_less = writer.compare(Comparison::Slt, &argument(1), &int(limit));
    let result = writer.push(crate::testing::build::INT, Op::Select(is_less, int(1), int(2)));
    if recurses {
        writer.call(0, &[argument(0), argument(1)]);
    }
    let mut function = writer.finish(&result);
    function.parameters[0].ty = Type::Int(32);
    for instruction in &mut function.blocks[0].instructions {
        if let Op::Call(call) = &mut instruction.op {
            call.arguments[0].ty = Type::Int(32);
        }
    }
    Item::Local(function).symbol(0, vec![SymbolId(0)])
}

/// The steps and the changed functions of some edits, in a program in which `callers` functions call one.
fn work(callers: usize, recurses: bool) -> Vec<(u64, Vec<SymbolId>)> {
    let named = |id: usize, symbol| Symbol { name: format!("s{id}").into(), ..symbol };
    // Each passes a higher number than the one before, and only the last passes another second argument.
    let rest = (1..=callers).map(|id| named(id, wide_caller(id as i128, i128::from(id == callers))));
    let mut solver = solve([popular(5, recurses)].into_iter().chain(rest).collect());
    let edits = [
        (7, Some(wide_caller(9, 0))),
        (8, None),
        (8, Some(wide_caller(3, 1))),
        (0, Some(popular(6, recurses))),
        (9, Some(wide_caller(-4, 2))),
    ];
    let edit = |(id, symbol): (usize, Option<Symbol>)| {
        solver.set(SymbolId::new(id), symbol.map(|symbol| named(id, symbol)));
        let update = solver.solve();
        (update.counters.steps, update.changed)
    };
    edits.into_iter().map(edit).collect()
}

#[test]
fn an_edit_beside_a_popular_callee_takes_the_same_steps_in_any_program() {
    for recurses in [false, true] {
        let small = work(50, recurses);
        assert_eq!(small, work(5000, recurses));
        assert!(small.iter().all(|(steps, _)| (1..100).contains(steps)), "{small:?}");
        let changed = small.iter().map(|(_, changed)| Vec::from_iter(changed.iter().map(|id| id.0)));
        assert_eq!(Vec::from_iter(changed), [vec![7], vec![8], vec![8], vec![0], vec![0, 9]]);
    }
}

#[test]
fn a_call_cycle_is_iterated_only_if_what_enters_it_changes() {
    const LENGTH: usize = 1000;
    let link = |id: usize| {
        let mut writer = Writer::new(1);
        writer.call(0, &[argument(0)]);
        Item::Local(writer.finish(&int(0))).symbol(id, vec![SymbolId::new((id + 1) % LENGTH)])
    };
    let entrance = |id, number| Item::Exported(caller(0, &[int(number)])).symbol(id, vec![SymbolId(0)]);
    let mut solver = solve((0..LENGTH).map(link).chain([1, 2, 4].map(|n| entrance(LENGTH + n as usize, n))).collect());
    let mut steps = |number| {
        solver.set(SymbolId::new(LENGTH + 1), Some(entrance(LENGTH + 2, number)));
        solver.solve().counters.steps
    };
    assert!(steps(3) < 50);
    assert!(steps(5) > LENGTH as u64);
}
