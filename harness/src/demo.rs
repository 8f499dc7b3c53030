//! `./dev demo`: watches a folder, builds Lua cold, edits one function and builds it again.

use std::time::Instant;

use optd_harness::programs::{Program, lua_sources};
use optd_harness::{Sandbox, UNOPTIMIZED};

fn show(sandbox: &Sandbox, script: &str) {
    println!("$ {script}");
    let begun = Instant::now();
    print!("{}", sandbox.shell(script));
    println!("  [{:.2} s]", begun.elapsed().as_secs_f64());
}

fn main() -> std::io::Result<()> {
    let sandbox = Sandbox::new(std::env::current_exe()?.with_file_name("optd"));
    let lua = Program::lua(&sandbox);
    let original = lua_sources();
    let original = original.to_string_lossy();
    sandbox.shell(&format!("cp -r '{original}' lua && sed -i 's|{original}|lua|' onelua.c && mkdir ir"));
    sandbox.shell(&format!("clang-22 -Ilua -c '{}' -o main.o", lua.workload.display()));
    let front_end = format!("clang-22 -Ilua {} onelua.c -o ir/lua.bc", UNOPTIMIZED.join(" "));
    let run = "clang-22 main.o obj/lua.o -lm -o demo && ./demo | sed -n 2p";

    println!("\n# Lua 5.4 as one file. First, what clang takes for it after any edit.");
    show(&sandbox, &front_end);
    show(&sandbox, "clang-22 -O2 -c ir/lua.bc -o plain.o");

    println!("\n# A cold build through optd.");
    show(&sandbox, "optd watch ir --out obj && optd wait");
    show(&sandbox, run);

    println!("\n# Make print() separate its arguments with a bar, and build again.");
    show(&sandbox, r#"sed -i 's/lua_writestring("\\t", 1)/lua_writestring(" | ", 3)/' lua/lbaselib.c"#);
    show(&sandbox, &front_end);
    show(&sandbox, "optd wait");
    show(&sandbox, run);
    show(&sandbox, "optd explain ir/lua.bc && echo && optd status");
    Ok(())
}
