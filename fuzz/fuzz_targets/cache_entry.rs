//! A damaged cache gives a record as it was stored, or none. And decoding a damaged record never panics.

#![no_main]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use stoker_abi::{CodeSite, CompiledFunction, Relocation, Routine, Target, Trap};
use stoker_cache::{Folder, Key, Kind, ModuleCache};
use stoker_fuzz::{Edit, edited};

const SHELF: Key = [1; 32];
const SOURCE: Key = [2; 32];
const RECORDS: [(u32, Kind); 3] = [(0, Kind::Code), (0, Kind::Profile), (7, Kind::Code)];

fn contents(function: u32, kind: Kind) -> Vec<u8> {
    let compiled = CompiledFunction {
        code: vec![kind as u8; 40],
        relocations: vec![Relocation { at: 4, addend: -4, target: Target::Code(Routine::Function(function)) }],
        sites: [CodeSite { code: 9, position: 30, trap: Some(Trap::Unreachable) }].into_iter().collect(),
        ..CompiledFunction::default()
    };
    bytes_of(&compiled)
}

fn bytes_of(compiled: &CompiledFunction) -> Vec<u8> {
    let mut bytes = Vec::new();
    compiled.write_to(&mut bytes);
    bytes
}

fn open(path: &Path) -> ModuleCache {
    ModuleCache::open(&Arc::new(Folder::open(path, 1 << 20).unwrap()), SHELF)
}

/// The name and the contents of each file of a sound cache.
static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let cache = open(folder.path());
    RECORDS
        .into_iter()
        .for_each(|(function, kind)| cache.put(function, kind, &SOURCE, contents(function, kind)).unwrap());
    let files = fs::read_dir(folder.path()).unwrap().map(Result::unwrap);
    let mut files: Vec<_> = files.map(|file| (file.file_name().into(), fs::read(file.path()).unwrap())).collect();
    files.sort();
    files
});

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Edit<'_>>)| {
    let (chosen, edits) = input;
    let folder = tempfile::tempdir().unwrap();
    for (place, (name, bytes)) in FILES.iter().enumerate() {
        let edits = if chosen >> place & 1 != 0 { &edits[..] } else { &[] };
        fs::write(folder.path().join(name), edited(bytes, edits)).unwrap();
    }
    let cache = open(folder.path());
    for (function, kind) in RECORDS {
        match cache.get(function, kind, &SOURCE) {
            Ok(found) => assert_eq!(found, contents(function, kind)),
            Err(miss) => assert!(!edits.is_empty(), "{miss:?}"),
        }
    }
    if let Some(compiled) = CompiledFunction::from_bytes(&edited(&contents(0, Kind::Code), &edits)) {
        assert_eq!(CompiledFunction::from_bytes(&bytes_of(&compiled)), Some(compiled));
    }
});
