//! Builds a joined module with the inputs' own debug info in the place of the stand-ins.

use optd_jobs::{DebugSource, Failure, Unit, is_bitcode};

use crate::debug::Catalog;
use crate::describe::{Describer, Selection};
use crate::global::Global;
use crate::input::{self, Verify};
use crate::ir::Ir;
use crate::shim::{self, Handle, InputOrigin, Restored};
use crate::unit::{self, expand, refused};

pub fn build_restored(unit: &Unit, source: &DebugSource) -> Result<Ir, Failure> {
    let empty = Ir::empty();
    let inputs = source.inputs.iter().map(|input| load(&empty, &expand(input)?)).collect::<Result<Vec<_>, _>>()?;
    let catalogs = inputs.iter().map(|(input, selection)| catalog(input, *selection)).collect::<Result<Vec<_>, _>>()?;

    let joined = unit::build_in(empty, unit)?;
    let globals = unit::members(&joined, unit);
    let restored = catalogs.iter().zip(&source.symbols).map(|(catalog, members)| {
        let symbols = catalog.symbols();
        let replacement = |symbol: usize| *globals.get((*members.get(symbol)?)? as usize)?;
        let none = Handle { global: std::ptr::null_mut() };
        let replacements = (0..symbols.len()).map(|symbol| replacement(symbol).map_or(none, Global::handle)).collect();
        Restored { catalog: catalog.native().as_mut_ptr(), symbols, replacements }
    });
    let origins: Vec<_> = source.origins.iter().map(|&(input, origin)| InputOrigin { input, origin }).collect();
    if !shim::restore_debug_info(joined.growing(), &restored.collect::<Vec<_>>(), &origins) {
        return Err(refused("the inputs lack debug info that the bodies refer to"));
    }
    Ok(joined)
}

/// The share is for an input whose bodies can be read one at a time, as in [`input::load_lazily`].
fn load(sibling: &Ir, bytes: &[u8]) -> Result<(Ir, Option<Selection<'static>>), Failure> {
    if is_bitcode(bytes)
        && shim::is_from_this_release(bytes)
        && let Ok(mut input) = sibling.parse_sibling(bytes)
        && input.verify().is_ok()
    {
        return Ok((input, Some(Selection::ALL)));
    }
    Ok((input::load_sibling(sibling, bytes, Verify::AllButBodies)?, None))
}

/// Encodes the bodies again, which numbers the origins as it did when the input was read.
fn catalog<'ir>(input: &'ir Ir, selection: Option<Selection<'_>>) -> Result<Catalog<'ir>, Failure> {
    let catalog = Catalog::open(input, false, false).map_err(Failure::Refused)?;
    let catalog = catalog.ok_or_else(|| refused("an input has lost its debug info"))?;
    Describer::of_module(input.globals(), Some(&catalog)).symbols(selection).map_err(Failure::Refused)?;
    Ok(catalog)
}
