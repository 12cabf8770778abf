//! Hashes the sources that machine code depends on, so that no build loads what another put in the code cache.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// In a published package these are missing, and its version stands for them.
const SOURCES: &[&str] = &[
    "src",
    "../stoker-abi/src",
    "../stoker-asm/src",
    "../stoker-baseline/src",
    "../stoker-cache/src",
    "../stoker-module/src",
    "../stoker-optimizer/src",
    "../stoker-profile/src",
    "../stoker-runtime/src",
    "../../Cargo.lock",
];

fn add(hasher: &mut blake3::Hasher, path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        hasher.update(blake3::hash(&fs::read(path)?).as_bytes());
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<PathBuf>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| add(hasher, entry))
}

fn main() -> io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    for path in SOURCES.iter().map(Path::new).filter(|path| path.exists()) {
        println!("cargo::rerun-if-changed={}", path.display());
        add(&mut hasher, path)?;
    }
    println!("cargo::rustc-env=STOKER_BUILD={}", hasher.finalize());
    Ok(())
}
