//! What LLVM's uniformity analysis and Polly find, as the plain data that is stored.

use optd_passes::{
    Assumption, Branch, Divergence, Label, LoopCoverage, Obstacle, Parameter, Polyhedral, Scop, Treatment, Uniformity,
    ValueId,
};

use crate::shim::{self, SourceKind};

pub fn uniformity(found: shim::Divergence) -> Uniformity {
    let branch = |fork: shim::Fork| Branch {
        block: Label(fork.block),
        divergence: fork.divergent.then(|| divergence(fork.source)),
    };
    Uniformity {
        divergent_values: found.values.into_iter().map(ValueId).collect(),
        branches: found.branches.into_iter().map(branch).collect(),
    }
}

fn divergence(source: shim::Source) -> Divergence {
    let value = ValueId(source.value);
    match source.kind {
        SourceKind::Argument => Divergence::Argument { value },
        SourceKind::Call => Divergence::Call { value, callee: source.name },
        SourceKind::Instruction => Divergence::Instruction { value, opcode: source.name },
        SourceKind::Join => Divergence::Join { value },
        SourceKind::LoopExit => Divergence::LoopExit { value },
        _ => Divergence::IrreducibleCycle,
    }
}

/// `skipped` is why Polly would not look at the function at all.
pub fn polyhedral(found: shim::Polyhedra, skipped: Option<&str>) -> Polyhedral {
    let coverage = |natural: shim::Coverage| LoopCoverage {
        header: Label(natural.header),
        rejection: match skipped {
            Some(why) => Some(why.into()),
            None => (!natural.covered).then(|| natural.rejection.split_whitespace().collect::<Vec<_>>().join(" ")),
        },
    };
    let assumption = |it: shim::Condition| Assumption { block: Label(it.block), condition: it.text };
    let mut all = Polyhedral {
        parts: found.parts.into_iter().filter(|_| skipped.is_none()).map(scop).collect(),
        loops: found.loops.into_iter().map(coverage).collect(),
        assumptions: found.assumptions.into_iter().map(assumption).collect(),
    };
    all.parts.sort_by_key(|part| part.entry);
    all.loops.sort_by_key(|natural| natural.header);
    all
}

fn scop(part: shim::Part) -> Scop {
    let treatment = |it: shim::Consideration| match it.treatment {
        shim::Treatment::Used => Treatment::Used(it.set),
        shim::Treatment::NotAffine => Treatment::Ignored(Obstacle::NotAffine),
        shim::Treatment::NotDominating => Treatment::Ignored(Obstacle::NotDominating),
        _ => Treatment::Ignored(Obstacle::TooComplex),
    };
    Scop {
        entry: Label(part.entry),
        exit: part.exit.try_into().ok().map(Label),
        depth: part.depth,
        parameters: part.parameters.into_iter().map(|it| Parameter { name: it.name, value: it.value }).collect(),
        context: part.context,
        assumed_context: part.assumed_context,
        invalid_context: part.invalid_context,
        assumptions: part.assumptions.into_iter().map(treatment).collect(),
    }
}
