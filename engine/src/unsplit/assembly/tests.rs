use optd_jobs::{InlineAssembly, Syntax};

use super::{OPEN_QUOTE, lexer, statement};

/// Operand 0 is a register, and operand 1 an immediate.
fn problem(template: &str, syntax: Syntax) -> Option<String> {
    let assembly = InlineAssembly { template: template.into(), constraints: "=r,i,~{memory}".into() };
    let Some(readings) = lexer::read(&assembly, syntax) else { return Some(OPEN_QUOTE.into()) };
    let chunks = match readings.iter().map(|lines| statement::effects(lines, syntax)).collect::<Result<Vec<_>, _>>() {
        Ok(readings) => readings.into_iter().flat_map(|effects| effects.chunks).collect::<Vec<_>>(),
        Err(problem) => return Some(problem),
    };
    chunks.iter().find_map(|chunk| chunk.check_beside(&chunks[0]).err())
}

#[test]
fn self_contained_statements_are_split() {
    let x86 = [
        "rdtsc; {vex} vpdpbusd %xmm0, %xmm1, %xmm2",
        "1: .byte 0x0f, 0x31; jmp 1b",
        "mov %fs:0, $0 # not .set; .macro m",
        "movb $$';', %al; movb $$'\\'', %al",
        "/* x: \n .set */ nop // y = 1",
        ".ascii \"a;b: .set \\\" c\"",
        ".asciz \".Log of ${1:c}\"",
        "round${:uid}: dec $0; jnz round${:uid}",
        "${:uid}: jmp ${:uid}b",
        "${:private}x${:uid}: jmp .Lx${:uid}",
        "$(movl $$1, $0$|mov $0, 1$)",
        "1: nop\n.pushsection __jump_table, \"aw\"\n.balign 8\n.long 1b - .\n.quad ${1:c} + 2 - .\n.popsection",
        ".section a,\"a\"; .long 1; .previous",
        ".pushsection a,\"aR\",@progbits; .pushsection a,\"aR\",@progbits; .popsection; .popsection",
        ".irp r,ax,bx; push %r\\r; .endr; .p2align 4,,10; .cfi_undefined rip",
    ];
    for template in x86 {
        assert_eq!(problem(template, Syntax::X86), None, "{template}");
    }
    for template in ["add $0.4s, $0.4s, v1.4s", "# x: .set\nmov x0, #1 // .set", "ldr $0, [$0, :lo12:name]"] {
        assert_eq!(problem(template, Syntax::AArch64), None, "{template}");
    }
}

#[test]
fn statements_that_reach_beyond_themselves_are_refused() {
    let x86 = [
        ("nop; .macro m", "uses .macro"),
        ("1: 2: .GLOBL a", "uses .globl"),
        ("/* quiet */ .set a, 1", "uses .set"),
        ("nop /* ; */\r.equ a, 1", "uses .equ"),
        ("movb $$'\"', %al; .set a, 1 # \"", "uses .set"),
        ("$(nop$|.set a, 1$)", "uses .set"),
        ("\".set\" a, 1", "quotes a directive"),
        (".irp d,.set; \\d a, 1; .endr", "uses \\d"),
        (".rept 2; .long \\@; .endr", "uses \\@"),
        ("a@b: .set a, 1", "with @ or ?"),
        ("$$a: .set a, 1", "begins a line with $"),
        ("n = 3", "sets a symbol"),
        (".cfi_endproc", "uses .cfi_endproc"),
        ("again: jmp again", "defines the label again"),
        ("\"a b\" : nop", "defines the label a b"),
        ("${1:c}.info: nop", "defines the label %N.info"),
        ("call ${1:c}_slow", "makes a name out of an operand"),
        ("lea .L.str(%rip), $0", "private label .L.str"),
        ("movl $$${:uid}, $0", "%= other than"),
        ("site${:uid}: .asciz \"site${:uid}\"", "%= other than"),
        ("1: ${:uid}: jmp 1b", "both with and without"),
        (".section x", "does not end in"),
        (".previous; .previous", "does not end in"),
        (".pushsection x; .previous", "does not end in"),
        (".section x; .section y; .previous", "does not end in"),
        (".rept 2; .pushsection x; .endr; .popsection", "in a repeat"),
        (".pushsection x, 1; .popsection", "by subsection"),
        (".pushsection x,\"aG\",@progbits,g; .popsection", "in a group"),
        (".pushsection x,\"a?\"; .popsection", "in a group"),
        (".pushsection x,\"ao\",@progbits,f; .popsection", "linked to another"),
        (".pushsection x,\"a\",@progbits,unique,1; .popsection", "unique id"),
        (".pushsection x.${1:c}; .popsection", "computes a section"),
        (".pushsection .debug_line; .popsection", "that LLVM writes"),
        (".pushsection x,\"a\"; .pushsection x; .popsection; .popsection", "other flags"),
        (".pushsection x; .byte 1; .balign 4; .popsection", "pads x"),
        (".pushsection x; .balign 4; .p2align 3; .popsection", "pads x"),
        (".pushsection x; .balign 4, 0x90; .popsection", "more than a number"),
        (".ascii \"open", "leaves a quote"),
    ];
    let aarch64 = [("mov x0, #1; .set a, 1", "uses .set"), ("count .req x3", "uses .req")];
    for (syntax, cases) in [(Syntax::X86, &x86[..]), (Syntax::AArch64, &aarch64)] {
        for (template, expected) in cases {
            let problem = problem(template, syntax).unwrap_or_default();
            assert!(problem.contains(expected), "{template}: {problem}");
        }
    }
}
