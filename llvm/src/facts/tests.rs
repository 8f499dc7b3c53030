use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use optd_passes::{Definition, FunctionSymbol, Label, Solver, Symbol, SymbolId, Verdict, analyze};

use super::*;

#[derive(Clone, Copy)]
enum Action {
    Apply,
    Check,
    ApplyForeignVerdict,
}

/// Solves a module whose `internal` functions are only called, acts on each function, and prints the result.
fn rewrite(text: &str, action: Action) -> Result<String, Mismatch> {
    // SAFETY: all objects belong to one new context, which is disposed of last. The module is verified first.
    unsafe {
        let (context, mut module) = (LLVMContextCreate(), null_mut());
        let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text.as_ptr().cast(), text.len(), c"".as_ptr());
        assert_eq!(llvm_sys::ir_reader::LLVMParseIRInContext2(context, buffer, &mut module, &mut null_mut()), 0);
        LLVMDisposeMemoryBuffer(buffer);
        let verify =
            || assert_eq!(LLVMVerifyModule(module, LLVMVerifierFailureAction::LLVMPrintMessageAction, null_mut()), 0);
        verify();

        let present = |function: LLVMValueRef| (!function.is_null()).then_some(function);
        let functions: Vec<_> =
            std::iter::successors(present(LLVMGetFirstFunction(module)), |&it| present(LLVMGetNextFunction(it)))
                .collect();
        let symbol = |(index, &function): (usize, &LLVMValueRef)| {
            let definition = (LLVMIsDeclaration(function) == 0).then(|| FunctionSymbol {
                immediates: Box::default(),
                record: Arc::new(analyze(&lower(function, &functions, &[]))),
                digest: [index as u8; 20],
                bindings: (0..functions.len()).map(SymbolId::new).collect(),
                all_callers_known: LLVMGetLinkage(function) == llvm_sys::LLVMLinkage::LLVMInternalLinkage,
                exact_definition: true,
            });
            let definition = definition.map_or(Definition::Opaque, Definition::Function);
            Symbol { name: index.to_string().into(), definition, propagate_address: true, non_null: true }
        };
        let mut solver = Solver::from_iter(functions.iter().enumerate().map(symbol));
        solver.solve();
        let foreign =
            Conclusions { verdicts: vec![Verdict { block: Label(0), target: Label(0) }], ..Default::default() };
        let outcome = functions.iter().enumerate().try_for_each(|(index, &function)| {
            match (solver.function(SymbolId::new(index)), action) {
                (None, _) => Ok(()),
                (Some(solved), Action::Apply) => apply(function, &solved.conclusions(), &functions),
                (Some(solved), Action::Check) => assert_claims(function, &solved.claims(), &functions),
                (Some(_), Action::ApplyForeignVerdict) => apply(function, &foreign, &functions),
            }
        });
        verify();

        let message = LLVMPrintModuleToString(module);
        let printed = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        LLVMContextDispose(context);
        outcome.map(|()| printed)
    }
}

#[track_caller]
fn assert_contains(text: &str, action: Action, expected: &[&str]) {
    let printed = rewrite(text, action).unwrap();
    expected.iter().for_each(|line| assert!(printed.contains(line), "{line} is not in\n{printed}"));
}

const CONSTANTS: &str = "
    declare void @use(...)
    define internal void @f(i200 noundef %wide, ptr noundef %null, ptr noundef %address, i8 %undefined) {
      %twice = shl i200 %wide, 1
      %frozen = freeze i200 %twice
      call void (...) @use(i200 %twice, ptr %null, ptr %address, i8 %undefined, i200 %frozen)
      ret void
    }
    define void @main() {
      call void @f(i200 -340282366920938463463374607431768211456, ptr null, ptr @use, i8 undef)
      ret void
    }";

const SWITCHES: &str = "
    define internal i8 @f(i8 noundef %one, i8 noundef %some) {
      switch i8 %one, label %next [ i8 0, label %never  i8 1, label %never ]
    next:
      switch i8 %some, label %never [ i8 4, label %four  i8 5, label %five ]
    four:
      ret i8 4
    five:
      ret i8 5
    never:
      %result = phi i8 [ 0, %0 ], [ 0, %0 ], [ 1, %next ]
      ret i8 %result
    }
    define void @main() {
      call i8 @f(i8 7, i8 4)
      call i8 @f(i8 9, i8 5)
      ret void
    }";

#[test]
fn integers_of_any_width_and_pointers_are_replaced_but_undef_and_freeze_are_not() {
    let call = "@use(i200 -680564733841876926926749214863536422912, ptr null, ptr @use, i8 %undefined, i200 %frozen)";
    assert_contains(CONSTANTS, Action::Apply, &[call]);
}

#[test]
fn a_switch_gets_a_selector_or_loses_its_dead_targets() {
    assert_contains(
        SWITCHES,
        Action::Apply,
        &["switch i8 2, label %next", "switch i8 %some", "store i1 true, ptr poison"],
    );
}

#[test]
fn claims_become_checks_and_are_not_relied_on() {
    assert_contains(
        SWITCHES,
        Action::Check,
        &["call void @llvm.trap()", "switch i8 %one", "icmp sle i8 %1, 9", "br i1 false"],
    );
    assert_contains(CONSTANTS, Action::Check, &["freeze ptr %address", "ptr %null, ptr %address, i8 %undefined"]);
}

#[test]
fn special_calls_and_functions_are_left_alone() {
    let text = "
        declare void @use(...)
        declare i32 @setjmp(ptr) returns_twice
        define internal void @copied(ptr byval(i8) %copy) { call void (...) @use(ptr %copy)  ret void }
        define internal void @mistyped(i32 %wrong) { call void (...) @use(i32 %wrong)  ret void }
        define internal void @untouched(i32 %kept) noinline optnone { call void (...) @use(i32 %kept)  ret void }
        define internal void @jumps(i32 %twice) {
          call i32 @setjmp(ptr null)
          call void (...) @use(i32 %twice)
          ret void
        }
        define internal void @variadic(i32 %fixed, ...) { call void (...) @use(i32 %fixed)  ret void }
        define internal i32 @seven(ptr %p, i64 %n) {
          %scalable = getelementptr <vscale x 4 x i32>, ptr %p, i64 %n
          ret i32 7
        }
        define i32 @main(ptr %p, i64 %n) {
          call void @copied(ptr byval(i8) @use)
          call void @mistyped(i32 1, i32 2)
          call void @untouched(i32 1)
          call void @jumps(i32 1)
          call void (i32, ...) @variadic(i32 42, i32 2)
          %tail = musttail call i32 @seven(ptr %p, i64 %n)
          ret i32 %tail
        }";
    let kept =
        ["@use(ptr %copy)", "@use(i32 %wrong)", "@use(i32 %kept)", "@use(i32 %twice)", "ret i32 %tail", "@use(i32 42)"];
    assert_contains(text, Action::Apply, &kept);
    assert_contains(text, Action::Check, &["musttail call"]);
}

#[test]
fn conclusions_for_another_body_are_refused() {
    assert_eq!(rewrite(SWITCHES, Action::ApplyForeignVerdict), Err(Mismatch(0)));
}
