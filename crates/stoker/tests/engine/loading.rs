//! Modules that are refused, and when.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use stoker::{Config, Engine, Error, ErrorKind, Linker, Module, Store, Trap};
use wasm_encoder::Section;

use crate::support::{Guest, frame_names, in_every_tier, same_in_every_tier};

/// A feature, and a module that needs it.
const MISSING: [(&str, &str); 7] = [
    ("shared-everything threads", "(global (shared mut i32) (i32.const 0))"),
    ("stack switching", "(type $f (func)) (type (cont $f))"),
    ("stack switching", "(tag $t) (func (suspend $t))"),
    ("custom descriptors", "(rec (type $a (descriptor $b) (struct)) (type $b (describes $a) (struct)))"),
    ("acquire-release atomics", "(func (atomic.fence acqrel))"),
    ("custom page sizes", "(memory 1 (pagesize 1))"),
    ("memory control", "(memory 1) (func (memory.discard (i32.const 0) (i32.const 0)))"),
];

const PARTLY_INVALID: &str = r#"(func (export "good") (result i32) i32.const 1)
    (func $bad (export "bad") i64.const 1 i32.eqz drop) (func $caller (export "caller") nop (call $bad) nop)"#;

fn refusal(source: impl AsRef<[u8]>) -> Error {
    let error = Module::new(&Engine::default(), source).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Module);
    error
}

#[test]
fn a_missing_feature_is_named_with_a_remedy() {
    for (feature, source) in MISSING {
        for error in [refusal(source), refusal(wat::parse_str(source).unwrap())] {
            assert_eq!(error.unsupported_feature(), Some(feature), "{source}: {error}");
            assert!(error.to_string().contains(&format!(": {feature}; ")), "{error}");
        }
    }
}

#[test]
fn a_feature_that_reads_as_a_wrong_alignment_is_suggested() {
    for (feature, source) in [
        ("acquire-release atomics", "(memory 1) (func (drop (i32.atomic.load acqrel (i32.const 0))))"),
        ("multibyte array access", "(memory 1) (func (drop (i32.load align=0x1_0000_0000 (i32.const 0))))"),
    ] {
        assert!(refusal(source).to_string().contains(&format!("or else it needs {feature}")), "{}", refusal(source));
    }
}

#[test]
fn every_compiler_names_a_missing_feature_that_it_meets_in_a_body() {
    in_every_tier(|_, config| {
        let engine = Engine::new(config.lazy_validation(true));
        for (feature, source) in MISSING {
            let error = Module::new(&engine, source).and_then(|module| module.compile_all()).unwrap_err();
            assert_eq!(error.unsupported_feature(), Some(feature), "{source}: {error}");
        }
    });
}

#[test]
fn a_component_is_refused_as_one() {
    for source in [&b"\0asm\x0d\0\x01\0"[..], b"(component)", b";; A comment.\n( component $c (core module))"] {
        let error = refusal(source);
        assert_eq!(error.unsupported_feature(), Some("components"), "{error}");
    }
}

#[test]
fn every_prefix_of_a_module_loads_or_is_refused_with_an_offset() {
    let wasm =
        wat::parse_str(r#"(memory 1) (func $f (export "f") (param i32) nop) (data (i32.const 0) "abc")"#).unwrap();
    let errors = (1..wasm.len()).filter_map(|len| Module::new(&Engine::default(), &wasm[..len]).err());
    assert!(errors.inspect(|error| assert!(error.to_string().contains("at offset 0x"), "{error}")).count() > 40);
}

#[test]
fn bodies_are_validated_at_once_by_default() {
    assert!(refusal(PARTLY_INVALID).to_string().contains("type mismatch"));
}

#[test]
fn lazy_validation_fails_only_the_calls_that_reach_an_invalid_function() {
    for profile in [false, true] {
        let message = same_in_every_tier(|config| {
            let mut guest = Guest::new(config.lazy_validation(true).profile(profile), PARTLY_INVALID);
            assert_eq!(guest.fail("bad", ()).kind(), ErrorKind::Module);
            let error = guest.fail("caller", ());
            assert_eq!((error.kind(), frame_names(&error)), (ErrorKind::Module, vec!["caller".into()]));
            assert_eq!(guest.call::<_, i32>("good", ()).unwrap(), 1);
            if profile {
                assert_eq!(guest.profile().instructions(), 3);
            }
            error.to_string()
        });
        assert_eq!(message, refusal(PARTLY_INVALID).to_string());
    }
}

fn instantiation_error(config: &Config, source: &str) -> Error {
    let engine = Engine::new(config);
    let (module, mut linker) = (Module::new(&engine, source).unwrap(), Linker::new());
    linker.func_wrap("host", "f", |_: i32| {}).instantiate(&mut Store::new(&engine, ()), &module).unwrap_err()
}

#[test]
fn an_import_that_is_missing_or_of_another_type_is_named() {
    for import in [r#""host" "g" (func)"#, r#""host" "f" (func (param i64))"#, r#""host" "f" (memory 1)"#] {
        let error = instantiation_error(&Config::new(), &format!("(import {import})"));
        assert_eq!(error.kind(), ErrorKind::Link);
        assert!(error.to_string().contains(&import[..10]), "{error}");
    }
}

#[test]
fn instantiation_can_trap() {
    in_every_tier(|_, config| {
        let trap = |source| instantiation_error(config, source).trap();
        assert_eq!(trap("(func $f unreachable) (start $f)"), Some(Trap::Unreachable));
        assert_eq!(trap(r#"(memory 0) (data (i32.const 0) "a")"#), Some(Trap::MemoryOutOfBounds));
        assert_eq!(trap("(table 1 funcref) (func $f) (elem (i32.const 1) $f)"), Some(Trap::TableOutOfBounds));
    });
}

#[test]
fn a_memory_or_table_beyond_the_limits_is_an_error() {
    for source in
        ["(memory i64 0x1_0000_0000_0000)", "(table 0xffffffff funcref)", "(table i64 0xffffffffffff funcref)"]
    {
        assert_eq!(instantiation_error(&Config::new(), source).kind(), ErrorKind::Resource, "{source}");
    }
}

#[test]
fn a_module_cannot_be_used_with_another_engine() {
    let module = Module::new(&Engine::default(), "(module)").unwrap();
    let error = Linker::new().instantiate(&mut Store::new(&Engine::default(), ()), &module).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
}

/// A large module whose function adds its own `answer` to that of a passive segment. Both are at the far end of the file.
fn padded_module(answer: u8) -> Vec<u8> {
    let source = format!(
        r#"(memory 1) (data "\{answer:02x}")
        (func (export "f") (result i32)
            (memory.init 0 (i32.const 0) (i32.const 0) (i32.const 1))
            (i32.add (i32.load8_u (i32.const 0)) (i32.const {answer})))"#
    );
    let module = wat::parse_str(source).unwrap();
    let (header, sections) = module.split_at(8);
    let mut padded = header.to_vec();
    let data: Vec<u8> = (0..9 << 20).map(|index: u32| (index % 251) as u8).collect();
    wasm_encoder::CustomSection { name: "padding".into(), data: data.into() }.append_to(&mut padded);
    [&padded, sections].concat()
}

#[test]
fn a_loaded_module_does_not_depend_on_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large.wasm");
    let engine = Engine::new(Config::new().lazy_validation(true));
    let (original, other) = (padded_module(65), padded_module(1));
    let changes: [&dyn Fn(); 3] = [
        &|| fs::File::options().write(true).open(&path).unwrap().write_all(&other).unwrap(),
        // Linux empties a file that is opened so, and takes the opener for a reader.
        &|| drop(fs::File::options().read(true).custom_flags(libc::O_TRUNC).open(&path).unwrap()),
        &|| fs::remove_file(&path).unwrap(),
    ];
    for change in changes {
        fs::write(&path, &original).unwrap();
        let module = Module::from_file(&engine, &path).unwrap();
        assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains(path.to_str().unwrap()));
        change();
        assert!(module.parsed().bytes() == original);
        let mut store = Store::new(&engine, ());
        let instance = Linker::new().instantiate(&mut store, &module).unwrap();
        assert_eq!(instance.get_typed_func::<(), i32>(&mut store, "f").unwrap().call(&mut store, ()).unwrap(), 130);
    }
}
