//! What a hostile guest can put in a value, or return from `realloc`.

use stoker::component::{AbiTrap, Limits, Linker, Val, WasmList, WasmStr};

use crate::support::{ENCODINGS, REALLOC, Running, Signature, abi_trap, data, words};

const PAIR: &[&str] = &["i32", "i32"];
const TAG: u32 = 1 << 31;

fn returning(ty: &str) -> Signature {
    Signature::new(&format!("(result {ty})"), &[], PAIR)
}

/// A guest whose result is at the start of these bytes: alone, and behind a component of each encoding.
fn on_every_path(signature: &Signature, encoding: &str, memory: &[u8]) -> Vec<Running> {
    let source = signature.source(encoding, &(data(0, memory) + REALLOC), "(i32.const 0)");
    let relayed = ENCODINGS.map(|it| signature.chain(&[source.clone(), signature.relay(it, REALLOC)]));
    relayed.iter().chain([&signature.chain(&[source])]).map(|text| Running::new(text)).collect()
}

#[track_caller]
fn trap_of(signature: &Signature, encoding: &str, memory: &[u8]) -> AbiTrap {
    let paths = on_every_path(signature, encoding, memory);
    let traps = Vec::from_iter(paths.into_iter().map(|mut running| abi_trap(running.call("f", &[]))));
    assert!(traps.iter().all(|trap| *trap == traps[0]), "{traps:?}");
    traps[0]
}

#[test]
fn a_string_is_checked_by_its_bytes_and_not_by_its_units() {
    let cases = [
        ("utf8", 0xffff, 2, 2),
        ("utf8", 0x1_0001, 0, 0),
        ("utf8", u32::MAX, 2, 2),
        ("utf8", 8, u32::MAX, u32::MAX.into()),
        ("utf16", 0xfffc, 3, 6),
        ("utf16", 8, TAG, 1 << 32),
        ("latin1+utf16", 0xfffe, 3, 3),
        ("latin1+utf16", 0xfffc, TAG | 3, 6),
    ];
    for (encoding, address, len, size) in cases {
        let trap = trap_of(&returning("string"), encoding, &words(&[address, len]));
        assert_eq!(trap, AbiTrap::OutOfBounds { what: "a string", address, size });
    }
}

#[test]
fn a_string_of_wide_units_must_be_aligned() {
    for (encoding, len) in [("utf16", 1), ("utf16", 0), ("latin1+utf16", 1), ("latin1+utf16", TAG | 1)] {
        let trap = trap_of(&returning("string"), encoding, &words(&[9, len]));
        assert_eq!(trap, AbiTrap::Unaligned { what: "a string", address: 9, align: 2 });
    }
}

#[test]
fn a_string_must_be_valid() {
    let cases = [
        ("utf8", 2, 0x80c0, "UTF-8"),
        ("utf8", 3, 0x80a0ed, "UTF-8"),
        ("utf8", 1, 0xa9c3, "UTF-8"),
        ("utf16", 1, 0xdc00_d800, "UTF-16"),
        ("utf16", 2, 0x0041_dc00, "UTF-16"),
        ("latin1+utf16", TAG | 2, 0x0041_d800, "UTF-16"),
    ];
    for (encoding, len, contents, name) in cases {
        assert_eq!(trap_of(&returning("string"), encoding, &words(&[8, len, contents])), AbiTrap::InvalidString(name));
    }
}

#[test]
fn a_list_is_checked_before_anything_is_allocated_for_it() {
    let trap = |element: &str, address, len| {
        trap_of(&returning(&format!("(list {element})")), "utf8", &words(&[address, len]))
    };
    let what = "a list";
    assert_eq!(trap("u64", 8, 1 << 29), AbiTrap::OutOfBounds { what, address: 8, size: 1 << 32 });
    assert_eq!(trap("string", 8, u32::MAX), AbiTrap::OutOfBounds { what, address: 8, size: 8 * u64::from(u32::MAX) });
    assert_eq!(trap("u8", 0xffff, 2), AbiTrap::OutOfBounds { what, address: 0xffff, size: 2 });
    assert_eq!(trap("u64", 4, 0), AbiTrap::Unaligned { what, address: 4, align: 8 });
}

#[test]
fn a_list_that_fits_in_memory_may_still_be_too_long() {
    let signature = returning("(list u8)");
    let body = "(drop (memory.grow (i32.const 4096))) (i32.const 0)";
    let source = signature.source("utf8", &(data(0, &words(&[0, 1 << 28])) + REALLOC), body);
    assert_eq!(abi_trap(Running::new(&signature.chain(&[source])).call("f", &[])), AbiTrap::TooLong(1 << 28));
}

#[test]
fn characters_and_discriminants_are_checked() {
    for bits in [0xd800, 0xdfff, 0x11_0000] {
        assert_eq!(trap_of(&returning("(tuple char u8)"), "utf8", &words(&[bits])), AbiTrap::InvalidChar(bits));
    }
    assert_eq!(trap_of(&returning("(option u8)"), "utf8", &[2]), AbiTrap::InvalidDiscriminant { found: 2, cases: 2 });

    // As a core value it has more bits than it has in memory.
    let signature = Signature::new("(result (result))", &[], &["i32"]);
    let mut running = Running::new(&signature.chain(&[signature.source("utf8", REALLOC, "(i32.const 0x100)")]));
    assert_eq!(abi_trap(running.call("f", &[])), AbiTrap::InvalidDiscriminant { found: 0x100, cases: 2 });
}

#[test]
fn bits_that_stand_for_no_flag_are_dropped() {
    let mut signature = returning("(tuple $t0 bool)");
    signature.name(r#"(flags "a" "b" "c")"#);
    for mut running in on_every_path(&signature, "utf8", &[0xfd, 0x80]) {
        let flags = Val::Flags(vec!["a".into(), "c".into()]);
        assert_eq!(running.call("f", &[]).unwrap(), Some(Val::Tuple(vec![flags, Val::Bool(true)])));
    }
}

#[test]
fn a_pointer_to_a_result_is_checked() {
    let (signature, what) = (returning("string"), "a call's values");
    let trap = |address: u32| {
        let source = signature.source("utf8", REALLOC, &format!("(i32.const {address})"));
        abi_trap(Running::new(&signature.chain(&[source])).call("f", &[]))
    };
    assert_eq!(trap(0xfffc), AbiTrap::OutOfBounds { what, address: 0xfffc, size: 8 });
    assert_eq!(trap(2), AbiTrap::Unaligned { what, address: 2, align: 4 });
}

/// Transcoding calls it up to three times, and any of those may be the one to lie.
#[test]
fn every_result_of_realloc_is_checked() {
    let signature = Signature::new(r#"(param "text" string)"#, PAIR, &[]);
    let mut lies = 0;
    for (from, to) in ENCODINGS.into_iter().flat_map(|from| ENCODINGS.map(|to| (from, to))) {
        for (honest_calls, address) in (0..3).flat_map(|calls| [(calls, 0xfffe), (calls, u32::MAX - 1), (calls, 0x101)])
        {
            let realloc = format!(
                r#"(global $calls (mut i32) (i32.const 0))
                (func (export "realloc") (param i32 i32 i32 i32) (result i32)
                    (select (i32.const {address}) (i32.const 0x100) (i32.eq (global.get $calls) (i32.const {honest_calls})))
                    (global.set $calls (i32.add (global.get $calls) (i32.const 1))))"#
            );
            let links = [signature.source(to, &realloc, ""), signature.relay(from, REALLOC)];
            let outcome = Running::new(&signature.chain(&links)).call("f", &[Val::String("añ€😀".into())]);
            let calls = match (from, to) {
                ("utf8", "utf8") | ("utf16" | "latin1+utf16", "utf16") | ("latin1+utf16", "latin1+utf16") => 1,
                ("utf8", "utf16") | ("utf16", "latin1+utf16") => 2,
                _ => 3,
            };
            if honest_calls >= calls || (address == 0x101 && to == "utf8") {
                outcome.unwrap();
                continue;
            }
            let (AbiTrap::OutOfBounds { what, .. } | AbiTrap::Unaligned { what, .. }) = abi_trap(outcome) else {
                panic!()
            };
            assert_eq!(what, "the result of realloc");
            lies += 1;
        }
    }
    assert_eq!(lies, 44);
}

/// Each list has 4,096 elements, each of which is the same list, and the innermost are strings.
#[test]
fn lists_that_overlap_cannot_multiply_in_the_hosts_memory() {
    let signature = returning("(list (list (list string)))");
    let text = signature.chain(&[signature.source(
        "utf8",
        &(data(0, &words(&[0, 4096].repeat(4096))) + REALLOC),
        "(i32.const 0)",
    )]);
    let limits = Limits { max_lifted_bytes: 1 << 20, ..Limits::default() };

    let mut running = Running::new(&text);
    running.store.set_component_limits(limits);
    assert_eq!(abi_trap(running.call("f", &[])), AbiTrap::TooMuchLifted(1 << 20));

    let Running { mut store, instance } = Running::new(&text);
    let func = instance.get_typed_func::<(), (Vec<Vec<Vec<String>>>,)>(&store, "f").unwrap();
    assert_eq!(abi_trap(func.call(&mut store, ()).map(drop)), AbiTrap::TooMuchLifted(128 << 20));
}

#[test]
fn the_names_in_a_dynamic_value_count_against_the_limit() {
    let mut signature = returning("(list $t0)");
    signature.name(&format!(r#"(enum "{}")"#, "a".repeat(50_000)));
    let source = signature.source("utf8", &(data(0, &words(&[8, 60_000])) + REALLOC), "(i32.const 0)");
    assert_eq!(abi_trap(Running::new(&signature.chain(&[source])).call("f", &[])), AbiTrap::TooMuchLifted(128 << 20));
}

#[test]
fn a_view_is_checked_too() {
    let call = |arguments: [u32; 4]| {
        let arguments: String = arguments.iter().map(|it| format!("(i32.const {it})")).collect();
        let signature = Signature::new(r#"(param "a" string) (param "b" (list char))"#, &["i32"; 4], &[]);
        let relay = signature.relay("utf8", &(data(0, &words(&[0xd800, 0xff])) + REALLOC));
        let relay = relay.replace("(local.get 0)(local.get 1)(local.get 2)(local.get 3)", &arguments);
        let mut linker = Linker::new();
        linker.root().func_wrap("f", |mut caller, (text, chars): (WasmStr, WasmList<char>)| {
            text.to_str(&caller)?;
            chars.iter(&mut caller).try_for_each(|char| char.map(drop))
        });
        Running::with(&signature.chain(&[relay]), linker, ()).call("f", &[Val::String("".into()), Val::List(vec![])])
    };
    call([0, 1, 4, 1]).unwrap();
    assert_eq!(abi_trap(call([4, 1, 4, 1])), AbiTrap::InvalidString("UTF-8"));
    assert_eq!(abi_trap(call([0, 1, 0, 1])), AbiTrap::InvalidChar(0xd800));
    assert!(matches!(abi_trap(call([0, 1 << 20, 0, 0])), AbiTrap::OutOfBounds { .. }));
    assert!(matches!(abi_trap(call([0, 0, 0, 1 << 20])), AbiTrap::OutOfBounds { .. }));
}
