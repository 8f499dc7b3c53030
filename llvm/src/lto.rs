//! Objects that were compiled with `-flto`, as inputs.

use optd_jobs::{Failure, Fallback, Options, Reason};

use crate::global::Global;
use crate::ir::Ir;
use crate::shim;

const CHECKED_LOAD: &str = "llvm.type.checked.load";
/// The intrinsics that ask which class an object has. Only a linker's LTO knows all the classes.
const TYPE_TESTS: [&str; 3] = ["llvm.type.test", "llvm.public.type.test", CHECKED_LOAD];

/// Lets objects of full and thin LTO be in one program, and share results. IR output keeps its input's flags.
///
/// The module must have been verified.
pub fn forget_kind(ir: &Ir, options: &Options) {
    if !options.emit.is_ir() || options.prelink.is_some() {
        shim::forget_lto_kind(ir.growing());
    }
}

pub fn is_type_test(global: Global<'_>) -> bool {
    TYPE_TESTS.iter().any(|name| global.name().starts_with(name.as_bytes()))
}

fn used_type_tests(ir: &Ir) -> impl Iterator<Item = Global<'_>> {
    ir.globals().filter(|&global| is_type_test(global) && !global.is_unused_declaration())
}

/// A test and the vtables that it is about can share a nameless type, which they would not once they are taken apart.
pub fn check_tests_no_types(ir: &Ir) -> Result<(), Fallback> {
    let Some(test) = used_type_tests(ir).next() else { return Ok(()) };
    let name = String::from_utf8_lossy(test.name());
    Err(Fallback::new(Reason::TypeTests, format!("the module calls {name}, as under -fwhole-program-vtables")))
}

/// LLVM's code generator takes the other tests to be true, and aborts on this one.
pub fn check_code_can_be_generated(ir: &Ir) -> Result<(), Failure> {
    if used_type_tests(ir).any(|test| test.name().starts_with(CHECKED_LOAD.as_bytes())) {
        return Err(Failure::Llvm(format!(
            "the module calls {CHECKED_LOAD}, which only a linker's LTO can compile; \
             link it with clang, or write the IR without -fvirtual-function-elimination and -fsanitize=cfi"
        )));
    }
    Ok(())
}
