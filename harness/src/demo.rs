//! `./dev demo`: builds Lua from a watched folder and ripgrep with cargo, edits one function of each, and builds again.

use std::time::Instant;

use optd_harness::crates::RIPGREP;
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
    show_large_file(&sandbox);
    show_cargo(&sandbox);
    show(&sandbox, "optd status");
    Ok(())
}

fn show_large_file(sandbox: &Sandbox) {
    let lua = Program::lua(sandbox);
    let original = lua_sources();
    let original = original.to_string_lossy();
    sandbox.shell(&format!("cp -r '{original}' lua && sed -i 's|{original}|lua|' onelua.c && mkdir ir"));
    sandbox.shell(&format!("clang-22 -Ilua -c '{}' -o main.o", lua.workload.display()));
    let front_end = format!("clang-22 -Ilua {} onelua.c -o ir/lua.bc", UNOPTIMIZED.join(" "));
    let run = "clang-22 main.o obj/lua.o -lm -o demo && ./demo | sed -n 2p";

    println!("\n# Lua 5.4 as one file. First, what clang takes for it after any edit.");
    show(sandbox, &front_end);
    show(sandbox, "clang-22 -O2 -c ir/lua.bc -o plain.o");

    println!("\n# A cold build through optd.");
    show(sandbox, "optd watch ir --out obj && optd wait");
    show(sandbox, run);

    println!("\n# Make print() separate its arguments with a bar, and build again.");
    show(sandbox, r#"sed -i 's/lua_writestring("\\t", 1)/lua_writestring(" | ", 3)/' lua/lbaselib.c"#);
    show(sandbox, &front_end);
    show(sandbox, "optd wait");
    show(sandbox, run);
    show(sandbox, "optd explain ir/lua.bc");
}

fn show_cargo(sandbox: &Sandbox) {
    sandbox.shell(&format!("cp -r '{}' ripgrep && cd ripgrep && cargo fetch", RIPGREP.original().display()));
    let build = "cd ripgrep && optd cargo build --profile release-lto";
    let run = "ripgrep/target/release-lto/rg --stats --quiet luaV_execute lua | sed -n 3p";

    println!("\n# ripgrep with fat LTO. The cold build takes about a minute, as it does with plain cargo.");
    show(sandbox, build);
    show(sandbox, run);

    println!("\n# Reword a line of its statistics, and build again.");
    show(sandbox, "sed -i 's/{lines} matched lines/{lines} lines have a match/' ripgrep/crates/core/main.rs");
    show(sandbox, build);
    show(sandbox, run);
    show(sandbox, "optd explain ripgrep/target/release-lto/rg");
}
