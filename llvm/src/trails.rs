//! Makes a function's trails of the uses that the shim has found, and of what optd's analyses say about their offsets.

use optd_jobs::{Extent, Root, Sink, Trails};
use optd_passes::ir::{BlockId, Operand};
use optd_passes::{Access, Bound, Evidence, Slot, ValueId};

use crate::global::Global;
use crate::shim::{self, RootKind, SinkKind};

/// Nearly every function indexes some parameter. The analyses are run for that only in one that many callers may import.
const SMALL_FUNCTION: u32 = 60;

fn root(found: &shim::Sink) -> Root {
    match found.root {
        RootKind::Reference => Root::Reference(found.number),
        RootKind::Parameter => Root::Parameter(found.number),
        _ => Root::Immediate(found.number),
    }
}

fn access(found: &shim::Sink) -> Access {
    let base = match root(found) {
        Root::Reference(slot) => Operand::Address(Slot(slot)),
        _ => Operand::Value(ValueId(found.number)),
    };
    Access {
        block: BlockId(found.block),
        distance: u32::try_from(found.merge).ok().map(|merge| (ValueId(merge), base)),
        indices: found.indices.iter().map(|index| (ValueId(index.value), index.scale)).collect(),
    }
}

fn extent(found: &shim::Sink, bound: Bound) -> Extent {
    let clamp =
        |offset: i128| offset.saturating_add(found.offset.into()).clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    Extent {
        start: clamp(bound.low),
        end: clamp(bound.high.saturating_add(found.bytes.into())),
        evidence: bound.evidence,
    }
}

/// `references` and `holes` are those of the function's encoding, and `size` is what the inliner charges for it.
pub fn of(function: Global<'_>, (references, holes): (&[Global<'_>], &[u32]), size: u32) -> Trails {
    let found = function.find_trails(references, holes);
    let is_worth_bounding = |found: &shim::Sink| {
        let matters = match root(found) {
            Root::Reference(slot) => references.get(slot as usize).is_some_and(|it| it.may_be_shown()),
            _ => size <= SMALL_FUNCTION,
        };
        found.kind == SinkKind::Read && found.varies && matters
    };
    let accesses: Vec<Access> = found.iter().filter(|it| is_worth_bounding(it)).map(access).collect();
    let lowered = (!accesses.is_empty()).then(|| function.lower(references, holes)).flatten();
    let mut bounds = lowered.into_iter().flat_map(|lowered| optd_passes::bounds(&lowered, &accesses));
    let mut sink = |found: &shim::Sink| match found.kind {
        SinkKind::Read if is_worth_bounding(found) => {
            Sink::Read(bounds.next().flatten().map_or(Extent::ALL, |bound| extent(found, bound)))
        }
        SinkKind::Read if !found.varies => {
            Sink::Read(extent(found, Bound { low: 0, high: 0, evidence: Evidence::Constant }))
        }
        SinkKind::Read | SinkKind::ReadAnywhere => Sink::Read(Extent::ALL),
        SinkKind::Passed => Sink::Passed {
            callee: found.callee,
            parameter: u16::try_from(found.parameter).unwrap_or(u16::MAX),
            offset: i32::try_from(found.offset).ok().filter(|_| !found.varies),
            is_report: found.is_report,
        },
        SinkKind::Merged => Sink::Merged,
        SinkKind::Tested => Sink::Tested,
        SinkKind::Returned => Sink::Returned,
        _ => Sink::Escaped,
    };
    Trails::new(found.iter().map(|found| (root(found), sink(found))).collect())
}
