//! Stops the build of an unsupported target with one message, before the compiler gives many.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let is_supported = target("OS") == "linux"
        && ["x86_64", "aarch64"].contains(&target("ARCH").as_str())
        && target("POINTER_WIDTH") == "64"
        && target("ENDIAN") == "little";
    if !is_supported {
        println!(
            "cargo::error=Stoker runs on Linux, on x86-64 or AArch64, and this build is for {}. \
             docs/platforms.md says how to run it in a container.",
            env::var("TARGET").unwrap_or_default()
        );
    }
}
