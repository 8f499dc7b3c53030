//! The settings of a program, from those of its inputs.

use std::collections::BTreeSet;

use optd_jobs::{Failure, Settings};

use crate::describe::blob;
use crate::ir::Ir;
use crate::unit::{expand, refused};
use crate::{linker, shim};

pub fn merge(all: &[Settings]) -> Result<(Settings, Ir), Failure> {
    let ir = linker::link(all.len(), |context, position| {
        let mut ir = context.sibling();
        ir.names_target = all[position].names_target;
        shim::decode_settings(ir.growing(), &expand(&all[position].encoded)?, 0);
        Ok(ir)
    })?;
    shim::keep_fullest_compile_unit(ir.growing());

    let shadowed: BTreeSet<_> = all.iter().flat_map(|settings| &settings.shadowed).collect();
    let merged = Settings {
        encoded: blob(shim::encode_settings(ir.native())).map_err(refused)?,
        names_target: all.iter().any(|settings| settings.names_target),
        // The flag `PIE Level` merges to its maximum, so one input that is for an executable makes the program one.
        shared_library: all.iter().all(|settings| settings.shared_library),
        gpu: all.iter().any(|settings| settings.gpu),
        landing_pads: all.iter().any(|settings| settings.landing_pads),
        takes_holes: all.iter().all(|settings| settings.takes_holes),
        shadowed: shadowed.into_iter().cloned().collect(),
    };
    Ok((merged, ir))
}
