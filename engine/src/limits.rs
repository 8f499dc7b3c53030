//! The sizes up to which a callee is imported.
//!
//! An import that LLVM does not inline still ties its importer to it, so these weigh the code's speed against how far
//! an edit spreads. Sizes are in instructions that the inliner charges for; it inlines about 45 of them at `-O2`, and
//! more where constant arguments make some dead.

pub const DIRECT: u32 = 110;
pub const HINTED: u32 = 160;
/// For a callee of an import. LLVM has declined it once already, and would need a constant argument to think again.
pub const INDIRECT: u32 = 60;
/// For a static's only call, which LLVM inlines at up to about 3,000 instructions, and for a call that its cost model accepts.
pub const LAST_CALL: u32 = 4000;
/// For a call that a profile takes for hot, where the inliner accepts about 600 instructions.
pub const HOT: u32 = 1000;
/// Without and with a hint: sizes that stay under the inliner's thresholds even with a few calls among them.
pub const SURELY_INLINED: [u32; 2] = [30, 45];
/// For a call that the inliner takes for cold, where it accepts about 20 instructions.
pub const COLD: u32 = SURELY_INLINED[0];
/// For a function that is little more than a test and a call.
pub const GUARD: u32 = 10;
/// Calls cost so much on a GPU that LLVM multiplies its thresholds by this.
pub const GPU_SCALE: u32 = 11;

/// The least limit that `size` is within. It is within the same limits as `size`, and changes far less often.
pub fn rounded(size: u32) -> u32 {
    let scaled = [GUARD, SURELY_INLINED[0], SURELY_INLINED[1], INDIRECT, DIRECT, HINTED];
    let limits = scaled.into_iter().chain(scaled.map(|limit| limit * GPU_SCALE)).chain([HOT, LAST_CALL]);
    limits.filter(|&limit| size <= limit).min().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_changes_no_decision() {
        let scaled = [DIRECT, HINTED, INDIRECT, GUARD].into_iter().chain(SURELY_INLINED);
        for limit in scaled.flat_map(|limit| [limit, limit * GPU_SCALE]).chain([HOT, LAST_CALL]) {
            assert!((0..5000).all(|size| (size <= limit) == (rounded(size) <= limit)), "{limit}");
        }
    }
}
