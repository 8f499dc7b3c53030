//! Writes functions and programs in which every argument, result and global is an integer of one width.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::ir::*;
use crate::{Constant, Definition, FunctionSymbol, Int, Slot, Solver, Symbol, SymbolId, ValueId, analyze};

pub const WIDTH: u32 = 5;
pub const INT: Type = Type::Int(WIDTH);

pub fn int(value: i128) -> Operand {
    Operand::Int(Int::new(WIDTH, value))
}

pub fn argument(index: u32) -> Operand {
    Operand::Value(ValueId(index))
}

/// Appends to the last block, so that each value gets its final number at once.
pub struct Writer {
    function: Function,
    /// The block and the position of each number's instruction.
    places: Vec<(usize, usize)>,
}

impl Writer {
    pub fn new(parameters: usize) -> Self {
        let parameters = vec![Parameter { ty: INT, opaque: false, never_poison: false }; parameters];
        let places = vec![(0, 0); parameters.len()];
        let mut writer =
            Self { function: Function { parameters, result: INT, blocks: Vec::new(), opaque: false }, places };
        writer.block();
        writer
    }

    pub fn block(&mut self) -> BlockId {
        self.places.push((0, 0));
        self.function.blocks.push(Block { instructions: Vec::new(), terminator: Terminator::Jump(Vec::new()) });
        self.current()
    }

    pub fn current(&self) -> BlockId {
        BlockId::new(self.function.blocks.len() - 1)
    }

    pub fn push(&mut self, ty: Type, op: Op) -> Operand {
        let block = self.current().index();
        let instructions = &mut self.function.blocks[block].instructions;
        if ty != Type::Void {
            self.places.push((block, instructions.len()));
        }
        instructions.push(Instruction { ty, may_stop: matches!(op, Op::Call(_)), op, may_add_poison: true });
        Operand::Value(ValueId::new(self.places.len() - 1))
    }

    pub fn binary(&mut self, op: BinaryOp, flags: NoWrap, a: &Operand, b: &Operand) -> Operand {
        self.push(INT, Op::Binary(op, flags, a.clone(), b.clone()))
    }

    pub fn compare(&mut self, comparison: Comparison, a: &Operand, b: &Operand) -> Operand {
        self.push(Type::Int(1), Op::Compare(comparison, INT, a.clone(), b.clone()))
    }

    pub fn call(&mut self, slot: u32, arguments: &[Operand]) -> Operand {
        let arguments =
            arguments.iter().map(|value| Argument { ty: INT, value: value.clone(), never_poison: false }).collect();
        self.push(
            INT,
            Op::Call(Call { callee: Slot(slot), arguments, other_uses: vec![], matches_callee: true, pinned: false }),
        )
    }

    pub fn phi(&mut self, incoming: &[(BlockId, &Operand)]) -> Operand {
        self.push(INT, Op::Phi(incoming.iter().map(|&(from, value)| (from, value.clone())).collect()))
    }

    pub fn add_incoming(&mut self, phi: &Operand, from: BlockId, value: &Operand) {
        let (block, position) = self.places[phi.value().unwrap().index()];
        let Op::Phi(incoming) = &mut self.function.blocks[block].instructions[position].op else { panic!("not a phi") };
        incoming.push((from, value.clone()));
    }

    pub fn end(&mut self, block: BlockId, terminator: Terminator) {
        self.function.blocks[block.index()].terminator = terminator;
    }

    pub fn jump(&mut self, from: BlockId, to: BlockId) {
        self.end(from, Terminator::Jump(vec![to]));
    }

    pub fn branch(&mut self, from: BlockId, condition: &Operand, if_true: BlockId, if_false: BlockId) {
        self.end(from, Terminator::Branch { condition: condition.clone(), if_true, if_false });
    }

    pub fn returns(&mut self, value: &Operand) {
        self.end(self.current(), Terminator::Return(Some(value.clone())));
    }

    pub fn finish(mut self, result: &Operand) -> Function {
        self.returns(result);
        self.function
    }
}

/// Slot `i` of every function is item `i`.
#[derive(Clone)]
pub enum Item {
    Exported(Function),
    Local(Function),
    Constant(i128),
    /// A global that may hold anything each time that it is read.
    Variable,
}

impl Item {
    pub fn body(&self) -> Option<&Function> {
        match self {
            Item::Exported(function) | Item::Local(function) => Some(function),
            Item::Constant(_) | Item::Variable => None,
        }
    }

    pub fn symbol(&self, index: usize, bindings: Vec<SymbolId>) -> Symbol {
        let definition = match self {
            Item::Exported(function) | Item::Local(function) => {
                let record = Arc::new(analyze(function));
                let mut hasher = DefaultHasher::new();
                bincode::encode_to_vec(&record, bincode::config::standard()).unwrap().hash(&mut hasher);
                let digest = std::array::from_fn(|index| hasher.finish().to_le_bytes()[index % 8]);
                let all_callers_known = matches!(self, Item::Local(_));
                Definition::Function(FunctionSymbol {
                    immediates: Box::default(),
                    record,
                    digest,
                    bindings,
                    all_callers_known,
                    exact_definition: true,
                })
            }
            Item::Constant(value) => Definition::Global(Constant::Int(Int::new(WIDTH, *value))),
            Item::Variable => Definition::Opaque,
        };
        Symbol { name: format!("s{index}").into(), definition, propagate_address: true, non_null: true }
    }
}

pub fn program(items: &[Item]) -> Vec<Symbol> {
    let bindings: Vec<_> = (0..items.len()).map(SymbolId::new).collect();
    items.iter().enumerate().map(|(index, item)| item.symbol(index, bindings.clone())).collect()
}

/// A new solver that has solved these symbols.
pub fn solve(symbols: Vec<Symbol>) -> Solver {
    let mut solver = Solver::from_iter(symbols);
    solver.solve();
    solver
}

/// `fn(n) { if n < 10 { 1 } else { 2 } }`
pub fn classifier() -> Function {
    let mut writer = Writer::new(1);
    let (entry, is_small) = (writer.current(), writer.compare(Comparison::Slt, &argument(0), &int(10)));
    let small = writer.block();
    writer.returns(&int(1));
    let large = writer.block();
    writer.branch(entry, &is_small, small, large);
    writer.finish(&int(2))
}

/// `fn() { slot(arguments) }`
pub fn caller(slot: u32, arguments: &[Operand]) -> Function {
    let mut writer = Writer::new(0);
    let result = writer.call(slot, arguments);
    writer.finish(&result)
}

/// `fn() { i = 0; while i < *slot { i += 1 }; i }`
pub fn counter(slot: u32) -> Function {
    let mut writer = Writer::new(0);
    let (entry, header) = (writer.current(), writer.block());
    let index = writer.phi(&[(entry, &int(0))]);
    let limit = writer.push(INT, Op::LoadGlobal(Slot(slot)));
    let goes_on = writer.compare(Comparison::Slt, &index, &limit);
    let latch = writer.block();
    let next = writer.binary(BinaryOp::Add, NoWrap { signed: true, unsigned: false }, &index, &int(1));
    writer.add_incoming(&index, latch, &next);
    let exit = writer.block();
    writer.jump(entry, header);
    writer.branch(header, &goes_on, latch, exit);
    writer.jump(latch, header);
    writer.finish(&index)
}
