//! A variable's first value as bytes, of which the engine can show a job some and not others.

use bincode::{Decode, Encode};
use optd_passes::Evidence;

/// Bytes, counted from a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Extent {
    pub start: i32,
    pub end: i32,
    pub evidence: Evidence,
}

impl Extent {
    pub const ALL: Self = Self { start: i32::MIN, end: i32::MAX, evidence: Evidence::Constant };

    #[must_use]
    pub fn moved(self, by: i32) -> Self {
        Self { start: self.start.saturating_add(by), end: self.end.saturating_add(by), ..self }
    }

    pub fn within(self, limit: Self) -> Option<Self> {
        let (start, end) = (self.start.max(limit.start), self.end.min(limit.end));
        (start < end).then_some(Self { start, end, evidence: self.evidence.max(limit.evidence) })
    }

    /// Takes in another that does not start earlier, if the two touch.
    pub fn absorb(&mut self, later: Self) -> bool {
        let touches = later.start <= self.end;
        if touches {
            (self.end, self.evidence) = (self.end.max(later.end), self.evidence.max(later.evidence));
        }
        touches
    }
}

/// A symbol's address with an addend, in the eight bytes at `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Pointer {
    pub offset: u32,
    /// In an image, a position in the definition's references. In a slice, a member of the unit.
    pub symbol: u32,
    pub addend: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Image {
    /// Zero where a pointer is.
    pub bytes: Box<[u8]>,
    /// In ascending order.
    pub pointers: Box<[Pointer]>,
    /// The size of an array's elements, or else 0.
    pub stride: u32,
}

/// The parts of an image that a job is shown. Of the others LLVM knows nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Slice {
    /// Each with its offset. They are in ascending order and do not touch.
    pub runs: Vec<(u32, Vec<u8>)>,
    /// Each lies within a run.
    pub pointers: Vec<Pointer>,
}

const POINTER_BYTES: u32 = 8;

impl Image {
    /// The extents in ascending order, within the image, with no pointer cut in two and none touching another.
    pub fn fit(&self, extents: &[Extent]) -> Vec<Extent> {
        let clamp = |offset: i32| offset.clamp(0, self.bytes.len() as i32) as u32;
        let cut_at = |offset: u32| {
            let before = self.pointers[..self.pointers.partition_point(|it| it.offset < offset)].last();
            before.map(|it| it.offset).filter(|start| offset < start + POINTER_BYTES)
        };
        let fit = |extent: &Extent| {
            let (start, end) = (clamp(extent.start), clamp(extent.end));
            let (start, end) = (cut_at(start).unwrap_or(start), cut_at(end).map_or(end, |it| it + POINTER_BYTES));
            (start < end).then_some(Extent { start: start as i32, end: end as i32, ..*extent })
        };
        let mut fitted: Vec<Extent> = extents.iter().filter_map(fit).collect();
        fitted.sort_unstable();
        fitted.dedup_by(|later, first| first.absorb(*later));
        fitted
    }

    pub fn is_covered_by(&self, extents: &[Extent]) -> bool {
        matches!(self.fit(extents)[..], [Extent { start: 0, end, .. }] if end as usize == self.bytes.len())
    }

    /// `extents` must [fit](Self::fit).
    pub fn pointers_in(&self, extents: &[Extent]) -> impl Iterator<Item = Pointer> {
        let first_from = |offset: i32| self.pointers.partition_point(|it| it.offset < offset as u32);
        extents.iter().flat_map(move |it| &self.pointers[first_from(it.start)..first_from(it.end)]).copied()
    }

    /// `extents` must [fit](Self::fit), and `member` says what the definition's references are in the unit.
    pub fn slice(&self, extents: &[Extent], member: impl Fn(u32) -> u32) -> Slice {
        let run = |it: &Extent| (it.start as u32, self.bytes[it.start as usize..it.end as usize].to_vec());
        let pointers = self.pointers_in(extents).map(|it| Pointer { symbol: member(it.symbol), ..it });
        Slice { runs: extents.iter().map(run).collect(), pointers: pointers.collect() }
    }

    pub fn footprint(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&*self.pointers)
    }
}
