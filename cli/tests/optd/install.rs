//! The package, the units, and what optd says without its LLVM.

use optd_harness::run;

use crate::support::*;

#[test]
fn the_package_works_where_it_is_unpacked() {
    let sandbox = sandbox();
    run(sandbox.command(fixture("../../packaging/deb")).arg(sandbox.binary("")).arg("."));
    assert_contains(&sandbox.shell("dpkg-deb --field optd_*.deb Depends"), &["libllvm22", "libc6"]);
    let files = sandbox.shell("dpkg-deb --extract optd_*.deb root; cd root/usr; find . -type f");
    let expected =
        ["systemd/user/optd.service", "systemd/user/optd.socket", "man1/optd-cc.1.gz", "/_optd", "/optd.fish"];
    assert_contains(&files, &expected);
    assert_contains(&sandbox.shell("zcat root/usr/share/man/man1/optd-wait.1.gz"), &[r"\-\-uploads"]);
    let completion = "source root/usr/share/bash-completion/completions/optd
        COMP_WORDS=(optd wait --up) COMP_CWORD=2; _optd optd --up wait; echo ${COMPREPLY[*]}";
    assert_eq!(sandbox.shell(completion), "--uploads\n");

    sandbox.write("a.ll", printing(4));
    sandbox.shell("PATH=$PWD/root/usr/bin; optd build a.ll -o a.o; optd doctor");
    assert_eq!(output_of(&sandbox, "a.o"), "4\n");
}

#[test]
fn service_install_names_this_binary_and_this_instance() {
    let sandbox = sandbox();
    let install = "mkdir 'my 100% bin'; cp $(command -v optd) 'my 100% bin'
        env -u XDG_CONFIG_HOME HOME=$PWD 'my 100% bin/optd' service install; cd .config/systemd/user; cat optd.*";
    let here = sandbox.path("").canonicalize().unwrap();
    let lines = [
        format!("ExecStart=\"{}/my 100%% bin/optd\" daemon", here.display()),
        format!("Environment=\"OPTD_DIR={}\"", sandbox.path("instance").display()),
        format!("ListenStream={}\n", sandbox.path("instance/optd.sock").display()),
    ];
    assert_contains(&sandbox.shell(install), &lines.each_ref().map(String::as_str));
    // It also checks that the program is there.
    assert_eq!(sandbox.shell("XDG_RUNTIME_DIR=$PWD systemd-analyze --user verify .config/systemd/user/* 2>&1"), "");
}

#[test]
fn a_wrong_llvm_names_the_package_to_install() {
    let sandbox = sandbox();
    let needed = "llvm-readelf-22 --needed-libs $(command -v optd-worker) | grep -o 'libLLVM.*'";
    sandbox.shell(&format!("mkdir lib; clang-22 -shared -x c /dev/null -o lib/$({needed})"));
    let library_path = sandbox.path("lib");
    let sandbox = sandbox.with("LD_LIBRARY_PATH", library_path.to_str().unwrap());
    sandbox.write("a.ll", printing(1));
    assert_fails(sandbox.try_optd(&["build", "a.ll", "-o", "a.o"]), 1, &["install the package libllvm22"]);
    assert_contains(&sandbox.shell("! optd doctor"), &["install the package libllvm22"]);
}
