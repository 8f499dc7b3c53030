//! Tells which of an input's functions are the same as in an earlier version, so that `read` can leave them out.

use optd_jobs::{Blocks, Digest, Options};
use rustc_hash::FxHashMap;

use crate::bitcode::{self, Scan};
use crate::global::Global;
use crate::ir::Ir;

/// The scan of `input`, which goes on beside `meanwhile`.
pub fn scan_while<T>(input: &[u8], meanwhile: impl FnOnce() -> T) -> (Option<Scan<'_>>, T) {
    std::thread::scope(|scope| {
        let scanner = std::thread::Builder::new().spawn_scoped(scope, || bitcode::scan(input));
        let result = meanwhile();
        (scanner.map_or_else(|_| bitcode::scan(input), |scanner| scanner.join().ok().flatten()), result)
    })
}

/// Whether a function's block settles all that reading notes of it. A profile's summary and the list of constructors, which
/// have a say under these options, lie outside.
pub fn tell_all(options: &Options) -> bool {
    options.profile.is_none() && options.sanitizers.as_ref().is_none_or(|it| it.address.is_none())
}

fn surroundings(scan: &Scan<'_>, options: &Options) -> Digest {
    Digest::of(&(scan.surroundings, options))
}

/// `ir` is the scanned file, after its bodies have been read. Upgrading an intrinsic can add, rename or move a symbol,
/// and then the file's numbers are not the module's.
pub fn of(scan: Scan<'_>, ir: &Ir, options: &Options) -> Option<Blocks> {
    let agrees = ir.globals().map(Global::name).eq(scan.names.iter().copied());
    agrees.then(|| Blocks { surroundings: surroundings(&scan, options), bodies: scan.bodies })
}

/// See [`optd_jobs::Patch::kept`].
pub fn kept(scan: &Scan<'_>, earlier: &Blocks, options: &Options) -> Option<Vec<(u32, u32)>> {
    (surroundings(scan, options) == earlier.surroundings).then_some(())?;
    let known: FxHashMap<_, _> = earlier.bodies.iter().map(|body| body.fingerprint).zip(0..).collect();
    Some((0..).zip(&scan.bodies).filter_map(|(now, body)| Some((now, *known.get(&body.fingerprint)?))).collect())
}
