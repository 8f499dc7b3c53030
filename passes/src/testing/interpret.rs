//! Runs a program and holds each thing that it sees against what the solver believes.

use super::arithmetic::Bits;
use super::build::{Item, WIDTH};
use super::generate::Random;
use crate::cfg::{Body, Loops};
use crate::ir::{BinaryOp, BlockId, Op, Operand, Terminator};
use crate::{Claims, Conclusions, Constant, FunctionReport, Solver, SymbolId, ValueId};

/// `None` is poison.
type Value = Option<Bits>;

/// The run met undefined behaviour or ran too long, so nothing that it saw counts.
pub struct Inconclusive;

struct Subject<'a> {
    body: Body<'a>,
    loops: Loops,
    conclusions: Conclusions,
    claims: Claims,
    report: FunctionReport,
}

pub struct Interpreter<'a> {
    items: &'a [Item],
    solver: &'a Solver,
    subjects: Vec<Option<Subject<'a>>>,
}

#[derive(Default)]
pub struct Findings {
    pub violations: Vec<String>,
    pub verdicts_checked: u32,
    pub exact_counts_checked: u32,
}

struct Run<'a> {
    random: &'a mut Random,
    fuel: u32,
    findings: Findings,
}

impl<'a> Interpreter<'a> {
    pub fn new(items: &'a [Item], solver: &'a Solver) -> Self {
        let subject = |(index, item): (usize, &'a Item)| {
            let (body, solved) = (Body::new(item.body()?), solver.function(SymbolId::new(index))?);
            let report = FunctionReport::new("", solved.record(), solved.inputs(), &|_| String::new());
            Some(Subject {
                loops: Loops::new(&body),
                body,
                conclusions: solved.conclusions(),
                claims: solved.claims(),
                report,
            })
        };
        Self { items, solver, subjects: items.iter().enumerate().map(subject).collect() }
    }

    pub fn run(&self, function: usize, arguments: &[Value], random: &mut Random) -> Result<Findings, Inconclusive> {
        let mut run = Run { random, fuel: 600, findings: Findings::default() };
        self.call(function, arguments, &mut run, 0)?;
        Ok(run.findings)
    }

    fn call(&self, function: usize, arguments: &[Value], run: &mut Run, depth: u32) -> Result<Value, Inconclusive> {
        let Some(subject) = self.subjects[function].as_ref().filter(|_| depth < 20) else { return Err(Inconclusive) };
        let body = &subject.body;
        let mut values = arguments.to_vec();
        values.resize(body.value_count(), None);
        for (index, &value) in arguments.iter().enumerate() {
            self.check_value(function, ValueId::new(index), value, run);
        }
        let mut rounds = vec![0; subject.loops.iter().count()];
        let (mut from, mut block) = (BlockId(0), BlockId(0));
        loop {
            run.fuel = run.fuel.checked_sub(1).ok_or(Inconclusive)?;
            let on_entry = values.clone();
            for (id, instruction) in body.instructions(block) {
                let value = match &instruction.op {
                    Op::Phi(incoming) => read(&on_entry, &incoming.iter().find(|it| it.0 == from).unwrap().1),
                    op => self.execute(op, instruction.ty.width(), &values, run, depth)?,
                };
                if let Some(id) = id {
                    values[id.index()] = value;
                    self.check_value(function, id, value, run);
                }
            }
            let defined = |operand| read(&values, operand).ok_or(Inconclusive);
            let to = match &body.block(block).terminator {
                Terminator::Return(result) => return Ok(read(&values, result.as_ref().unwrap())),
                Terminator::Jump(targets) => targets[0],
                Terminator::Branch { condition, if_true, if_false } => {
                    *if defined(condition)?.unsigned == 1 { if_true } else { if_false }
                }
                Terminator::Switch { selector, cases, default } => {
                    let selector = defined(selector)?.int();
                    cases.iter().find(|case| case.0 == selector).map_or(*default, |case| case.1)
                }
            };
            subject.check_edge(block, to, &mut rounds, &mut run.findings);
            (from, block) = (block, to);
        }
    }

    fn execute(
        &self,
        op: &Op,
        width: Option<u32>,
        values: &[Value],
        run: &mut Run,
        depth: u32,
    ) -> Result<Value, Inconclusive> {
        let read = |operand| read(values, operand);
        Ok(match op {
            Op::Binary(BinaryOp::UDiv | BinaryOp::SDiv | BinaryOp::URem | BinaryOp::SRem, _, _, divisor)
                if read(divisor).is_none_or(|divisor| divisor.unsigned == 0) =>
            {
                return Err(Inconclusive);
            }
            Op::Binary(op, flags, a, b) => read(a).zip(read(b)).and_then(|(a, b)| a.binary(*op, *flags, b)),
            Op::Compare(comparison, _, a, b) => {
                read(a).zip(read(b)).map(|(a, b)| Bits::new(1, a.compare(*comparison, b).into()))
            }
            Op::Cast(cast, _, operand) => read(operand).map(|operand| operand.cast(*cast, width.unwrap())),
            Op::Select(condition, a, b) => read(condition).and_then(|it| read(if it.unsigned == 1 { a } else { b })),
            Op::LoadGlobal(slot) => Some(Bits::new(
                WIDTH,
                match self.items[slot.index()] {
                    Item::Constant(value) => value,
                    _ => run.random.number(),
                },
            )),
            Op::Call(call) => {
                let arguments: Vec<_> = call.arguments.iter().map(|argument| read(&argument.value)).collect();
                self.call(call.callee.index(), &arguments, run, depth + 1)?
            }
            Op::Assume(condition) => Some(read(condition).filter(|it| it.unsigned == 1).ok_or(Inconclusive)?),
            other => panic!("{other:?} is never generated"),
        })
    }

    fn check_value(&self, function: usize, id: ValueId, value: Value, run: &mut Run) {
        let (solved, subject) =
            (self.solver.function(SymbolId::new(function)).unwrap(), self.subjects[function].as_ref().unwrap());
        let claims = &subject.claims;
        let holds = match value.map(Bits::int) {
            Some(value) => {
                let mut replacements = subject.conclusions.constants.iter().filter(|it| it.0 == id);
                solved.fact(id).may_be(&value) && replacements.all(|it| it.1 == Constant::Int(value.clone()))
            }
            None => {
                claims.ranges.iter().all(|it| it.0 != id) && claims.conclusions.constants.iter().all(|it| it.0 != id)
            }
        };
        if !holds {
            run.findings
                .violations
                .push(format!("function {function}: {id} is {value:?}, believed {}", solved.fact(id)));
        }
    }
}

impl Subject<'_> {
    fn check_edge(&self, from: BlockId, to: BlockId, rounds: &mut [u128], findings: &mut Findings) {
        let (block, target, conclusions) = (self.body.label(from), self.body.label(to), &self.claims.conclusions);
        let verdict = conclusions.verdicts.iter().find(|verdict| verdict.block == block);
        findings.verdicts_checked += u32::from(verdict.is_some());
        if verdict.is_some_and(|verdict| verdict.target != target) || conclusions.dead_blocks.contains(&target) {
            findings.violations.push(format!("went from {block} to {target}"));
        }
        for (id, natural) in self.loops.iter().filter(|(id, _)| self.loops.contains(*id, from)) {
            rounds[id.index()] += u128::from(to == natural.header);
            if !self.loops.contains(id, to) {
                let taken = std::mem::take(&mut rounds[id.index()]);
                let header = self.body.label(natural.header).to_string();
                let believed = self.report.loops.iter().find(|it| it.header == header).unwrap();
                let number = |text: &Option<String>| text.as_ref().map(|text| text.parse::<u128>().unwrap());
                findings.exact_counts_checked += u32::from(believed.constant.is_some());
                if number(&believed.constant).is_some_and(|it| it != taken)
                    || number(&believed.constant_max).is_some_and(|it| it < taken)
                {
                    findings.violations.push(format!("went round {taken} times: {believed:?}"));
                }
            }
        }
    }
}

fn read(values: &[Value], operand: &Operand) -> Value {
    match operand {
        Operand::Value(value) => values[value.index()],
        Operand::Int(value) => Some(Bits::of(value)),
        other => panic!("{other:?} is never generated"),
    }
}
