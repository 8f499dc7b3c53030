//! Random programs with branches, switches, nested loops, irreducible cycles and recursion.

use super::arithmetic::{BINARY_OPS, COMPARISONS, FLAGS, takes_flags};
use super::build::{INT, Item, WIDTH, Writer, argument, int};
use crate::ir::*;
use crate::{Int, Slot};

/// The items of a program: this many functions, of which the first is exported, then globals.
pub const FUNCTIONS: usize = 5;
pub const ITEMS: usize = FUNCTIONS + 2;
pub const PARAMETERS: usize = 2;

/// A linear congruential generator, of which only the high bits are used.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub fn number(&mut self) -> i128 {
        if self.below(2) == 0 { self.pick(&[0, 1, 2, 3, -1, -2]) } else { self.below(1 << WIDTH) as i128 }
    }

    pub fn items(&mut self) -> Vec<Item> {
        (0..ITEMS).map(|index| self.item(index)).collect()
    }

    pub fn item(&mut self, index: usize) -> Item {
        if index >= FUNCTIONS {
            return if self.below(3) == 0 { Item::Variable } else { Item::Constant(self.number()) };
        }
        let values = (0..PARAMETERS as u32).map(argument).collect();
        let mut generator = Generator { random: self, writer: Writer::new(PARAMETERS), values, index };
        generator.statements(2);
        let result = generator.operand();
        let function = generator.writer.finish(&result);
        if index == 0 || self.below(8) == 0 { Item::Exported(function) } else { Item::Local(function) }
    }
}

struct Generator<'a> {
    random: &'a mut Random,
    writer: Writer,
    /// The values that dominate the current block.
    values: Vec<Operand>,
    index: usize,
}

impl Generator<'_> {
    fn operand(&mut self) -> Operand {
        match self.random.below(4) {
            0 => int(self.random.number()),
            1 => self.random.pick(&self.values),
            _ => self.random.pick(&self.values[self.values.len() - 2..]),
        }
    }

    fn flags(&mut self) -> NoWrap {
        if self.random.below(2) == 0 { NoWrap::NONE } else { self.random.pick(&FLAGS) }
    }

    fn condition(&mut self, subject: &Operand) -> Operand {
        let (comparison, other) = (self.random.pick(&COMPARISONS), self.operand());
        let first = match self.random.below(8) {
            0 => {
                let (cast, wide) = (self.random.pick(&[Cast::ZeroExtend, Cast::SignExtend]), Type::Int(WIDTH + 2));
                let subject = self.writer.push(wide, Op::Cast(cast, INT, subject.clone()));
                let cast = self.random.pick(&[Cast::ZeroExtend, Cast::SignExtend]);
                let other = self.writer.push(wide, Op::Cast(cast, INT, other));
                self.writer.push(Type::Int(1), Op::Compare(comparison, wide, subject, other))
            }
            1 => self.writer.compare(comparison, &other, subject),
            _ => self.writer.compare(comparison, subject, &other),
        };
        let (truth, falsehood) = (Operand::Int(Int::new(1, 1)), Operand::Int(Int::new(1, 0)));
        let op = match self.random.below(14) {
            0 => Op::Binary(BinaryOp::And, NoWrap::NONE, first, self.condition(subject)),
            1 => Op::Binary(BinaryOp::Or, NoWrap::NONE, first, self.condition(subject)),
            2 => Op::Select(first, self.condition(subject), falsehood),
            3 => Op::Select(first, truth, self.condition(subject)),
            4 => Op::Binary(BinaryOp::Xor, NoWrap::NONE, first, truth),
            _ => return first,
        };
        self.writer.push(Type::Int(1), op)
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..=self.random.below(2 + depth as usize) {
            let (a, b) = (self.operand(), self.operand());
            let value = match self.random.below(if depth == 0 { 10 } else { 19 }) {
                choice @ 0..=3 => {
                    let op = self.random.pick(if choice < 2 { &BINARY_OPS } else { &BINARY_OPS[..3] });
                    let flags = if takes_flags(op) { self.flags() } else { NoWrap::NONE };
                    self.writer.binary(op, flags, &a, &b)
                }
                4 => {
                    let narrow = self.writer.push(Type::Int(3), Op::Cast(Cast::Truncate, INT, a));
                    let cast = self.random.pick(&[Cast::ZeroExtend, Cast::SignExtend]);
                    self.writer.push(INT, Op::Cast(cast, Type::Int(3), narrow))
                }
                5 => {
                    let condition = self.condition(&a);
                    if self.random.below(4) == 0 {
                        self.writer.push(Type::Void, Op::Assume(condition.clone()));
                    }
                    self.writer.push(INT, Op::Select(condition, a, b))
                }
                6 => self.writer.push(INT, Op::LoadGlobal(Slot::new(FUNCTIONS + self.random.below(ITEMS - FUNCTIONS)))),
                7..=9 => {
                    // Mostly forwards, or few runs would end.
                    let callee = if self.random.below(6) == 0 {
                        self.random.below(FUNCTIONS)
                    } else {
                        self.index + 1 + self.random.below(2)
                    };
                    if callee >= FUNCTIONS { continue } else { self.writer.call(callee as u32, &[a, b]) }
                }
                10..=12 => self.branch(&a, depth - 1),
                13 => self.switch(&a, depth - 1),
                14 => self.irreducible(&a),
                _ => self.natural_loop(&a, depth - 1),
            };
            self.values.push(value);
        }
    }

    /// Its first block, its last, and a value from it.
    fn region(&mut self, depth: u32) -> (BlockId, BlockId, Operand) {
        let (first, visible) = (self.writer.block(), self.values.len());
        self.statements(depth);
        let value = self.operand();
        self.values.truncate(visible);
        (first, self.writer.current(), value)
    }

    fn branch(&mut self, subject: &Operand, depth: u32) -> Operand {
        let (condition, from) = (self.condition(subject), self.writer.current());
        let (first, last, value) = self.region(depth);
        if self.random.below(3) == 0 {
            self.writer.returns(&value);
            let rest = self.writer.block();
            self.writer.branch(from, &condition, first, rest);
            return subject.clone();
        }
        let merge = self.writer.block();
        self.writer.branch(from, &condition, first, merge);
        self.writer.jump(last, merge);
        self.writer.phi(&[(from, subject), (last, &value)])
    }

    fn switch(&mut self, selector: &Operand, depth: u32) -> Operand {
        let from = self.writer.current();
        let regions = [self.region(depth), self.region(depth)];
        let (merge, base) = (self.writer.block(), self.random.number());
        let targets = [regions[0].0, regions[1].0, merge];
        let cases = (0..3).map(|offset| (Int::new(WIDTH, base + offset), self.random.pick(&targets))).collect();
        let default = self.random.pick(&targets[1..]);
        let terminator = Terminator::Switch { selector: selector.clone(), cases, default };
        let phi = self.writer.phi(&[(regions[0].1, &regions[0].2), (regions[1].1, &regions[1].2)]);
        terminator
            .successors()
            .iter()
            .filter(|&&to| to == merge)
            .for_each(|_| self.writer.add_incoming(&phi, from, selector));
        for region in &regions {
            self.writer.jump(region.1, merge);
        }
        self.writer.end(from, terminator);
        phi
    }

    /// Two blocks that jump to each other, each of which can be entered.
    fn irreducible(&mut self, start: &Operand) -> Operand {
        let (condition, from) = (self.condition(start), self.writer.current());
        let (left, left_value) = (self.writer.block(), self.writer.phi(&[(from, start)]));
        let next = self.writer.binary(BinaryOp::Add, NoWrap::NONE, &left_value, &int(1));
        let (right, right_value) = (self.writer.block(), self.writer.phi(&[(from, &int(0)), (left, &next)]));
        let again = self.condition(&right_value);
        self.writer.add_incoming(&left_value, right, &right_value);
        let exit = self.writer.block();
        self.writer.branch(from, &condition, left, right);
        self.writer.jump(left, right);
        self.writer.branch(right, &again, left, exit);
        right_value
    }

    /// Tested at the top, at the bottom or at both, with a counter and a value that is carried round. Some have a
    /// second way in, which a test chooses and to which the loop's exit leads back.
    fn natural_loop(&mut self, start: &Operand, depth: u32) -> Operand {
        let guard = (self.random.below(3) == 0).then(|| self.condition(start));
        let (from, initial, visible) = (self.writer.current(), self.operand(), self.values.len());
        let step =
            if self.random.below(5) == 0 { self.operand() } else { int(self.random.pick(&[1, 1, -1, 2, 3, -2, 4])) };
        let header = self.writer.block();
        let (counter, carried) = (self.writer.phi(&[(from, start)]), self.writer.phi(&[(from, &initial)]));
        let (offset, flags) = (self.operand(), self.flags());
        let tested = if self.random.below(4) == 0 {
            self.writer.binary(BinaryOp::Add, flags, &counter, &offset)
        } else {
            counter.clone()
        };
        let shape = self.random.below(4);
        let at_top = (shape != 0).then(|| self.condition(&tested));
        self.values.extend([carried.clone(), counter.clone()]);
        let (first, latch, value) = self.region(depth);
        self.values.truncate(visible);
        let (op, flags) = (self.random.pick(&[BinaryOp::Add, BinaryOp::Add, BinaryOp::Sub]), self.flags());
        let next = self.writer.binary(op, flags, &counter, &step);
        let at_bottom = (shape <= 1).then(|| self.condition(&next));
        self.writer.add_incoming(&counter, latch, &next);
        self.writer.add_incoming(&carried, latch, &value);
        let exit = self.writer.block();
        self.writer.jump(from, header);
        for (block, condition, onward) in [(header, at_top, first), (latch, at_bottom, header)] {
            match condition {
                Some(condition) if self.random.below(2) == 0 => self.writer.branch(block, &condition, onward, exit),
                Some(condition) => self.writer.branch(block, &condition, exit, onward),
                None => self.writer.jump(block, onward),
            }
        }
        if let Some(guard) = guard {
            let again = self.condition(&counter);
            let (side, after) = (self.writer.block(), self.writer.block());
            let restart = if self.random.below(4) == 0 { initial.clone() } else { start.clone() };
            self.writer.add_incoming(&counter, side, &restart);
            self.writer.add_incoming(&carried, side, &initial);
            let [first, second] = self.random.pick(&[[header, side], [side, header]]);
            self.writer.branch(from, &guard, first, second);
            self.writer.jump(side, header);
            self.writer.branch(exit, &again, side, after);
        }
        self.values.push(carried);
        counter
    }
}
