//! A module's later instances, whose data is mapped and whose address space may be an earlier one's.

use stoker::{Config, Engine, ErrorKind, Instance, Linker, Module, Store, Trap};

use crate::support::{Guest, counting, in_every_tier, total};

const PAGE: usize = 1 << 16;
/// Enough data for an image.
const DATA: usize = 20_000;

fn engine(config: &mut Config) -> Engine {
    Engine::new(config.counters(counting("instance/*,entry/*")))
}

/// How many instances were made, mapped and reused.
fn counts(engine: &Engine) -> [i128; 3] {
    ["", ":#mapped", ":#reused"].map(|part| total(engine, &format!("instance/created{part}")))
}

fn instantiate(linker: &Linker<()>, module: &Module, engine: &Engine) -> stoker::Result<Guest> {
    let mut store = Store::new(engine, ());
    Ok(Guest { instance: linker.instantiate(&mut store, module)?, store })
}

fn memory(guest: &mut Guest) -> &mut [u8] {
    guest.instance.get_memory(&mut guest.store, "memory").unwrap().data_mut(&mut guest.store)
}

#[test]
fn nothing_of_an_instance_reaches_the_next() {
    let source = format!(
        r#"(import "host" "which" (func $which (result i32)))
        (memory (export "memory") 2) (data (i32.const 5000) "{}") (data (i32.const 6000) "over") (data $passive "p")
        (global $global (mut i32) (i32.const 7)) (table 5 funcref) (elem (i32.const 1) $seven $which $seven)
        (func $seven (result i32) (global.get $global))
        (func (export "call") (param i32) (result i32) (call_indirect (result i32) (local.get 0)))
        (func (export "load") (param i32) (drop (i32.load8_u (local.get 0))))
        (func (export "init") (memory.init 0 (i32.const 0) (i32.const 0) (i32.const 1)))
        (func $spoil (export "spoil")
            (memory.init $passive (i32.const 0) (i32.const 0) (i32.const 1)) (data.drop $passive)
            (global.set $global (i32.const 8)) (table.fill (i32.const 0) (ref.func $which) (i32.const 5))
            (drop (memory.grow (i32.const 40))) (memory.fill (i32.const 0) (i32.const 0xaa) (i32.const 0x2a0000)))"#,
        "d".repeat(DATA)
    );
    let mut expected = vec![0; 2 * PAGE];
    expected[5000..][..DATA].fill(b'd');
    expected[6000..][..4].copy_from_slice(b"over");
    in_every_tier(|_, config| {
        let engine = engine(config.profile(true));
        let module = Module::new(&engine, &source).unwrap();
        for round in 0..5 {
            let mut guest =
                instantiate(Linker::new().func_wrap("host", "which", move || round), &module, &engine).unwrap();
            assert_eq!(guest.profile().instructions(), 0);
            assert!(memory(&mut guest) == expected);
            assert_eq!([1, 2, 3].map(|index| guest.call::<_, i32>("call", index).unwrap()), [7, round, 7]);
            assert_eq!(guest.call::<_, i32>("call", 4).unwrap_err().kind(), ErrorKind::Trap);
            assert_eq!(guest.fail("load", 2 * PAGE as u32).trap(), Some(Trap::MemoryOutOfBounds));
            assert_eq!(guest.fail("init", ()).trap(), Some(Trap::MemoryOutOfBounds));
            let grown = guest.instance.get_memory(&mut guest.store, "memory").unwrap();
            grown.grow(&mut guest.store, 1).unwrap();
            assert!(memory(&mut guest)[2 * PAGE..] == [0; PAGE]);
            guest.run("spoil", ());
        }
        assert_eq!((counts(&engine), total(&engine, "entry/(spoil)")), ([5, 4, 3], 5));
    });
}

#[test]
fn no_byte_is_left_whichever_pages_each_instance_writes() {
    let source = format!(r#"(memory (export "memory") 40) (data (i32.const 70000) "{}")"#, "d".repeat(5 * DATA));
    let mut expected = vec![0; 400 * PAGE];
    expected[70_000..][..5 * DATA].fill(b'd');
    let engine = engine(&mut Config::new());
    let module = Module::new(&engine, source).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..300 {
        let mut guest = instantiate(&Linker::new(), &module, &engine).unwrap();
        // Now and then it writes more than is worth restoring, or more runs of pages than the kernel reports at once.
        let (growth, stride) = match round % 100 {
            30 => (360, 4096),
            60 => (60, 8192),
            _ => (random.u64(0..3), random.usize(100_000..500_000)),
        };
        guest.instance.get_memory(&mut guest.store, "memory").unwrap().grow(&mut guest.store, growth).unwrap();
        let bytes = memory(&mut guest);
        assert!(*bytes == expected[..bytes.len()], "in round {round}");
        bytes[random.usize(..stride)..].chunks_mut(stride).for_each(|chunk| chunk[0] = 0xaa);
    }
    assert_eq!(counts(&engine), [300, 299, 298]);
}

#[test]
fn instances_that_share_an_image_do_not_share_their_writes() {
    let engine = engine(&mut Config::new());
    let source = format!(r#"(memory (export "memory") i64 1) (data (i64.const 0) "{}")"#, "d".repeat(DATA));
    let module = Module::new(&engine, source).unwrap();
    let mut guests = [0, 1, 2, 3].map(|index| {
        let mut guest = instantiate(&Linker::new(), &module, &engine).unwrap();
        memory(&mut guest)[index] = b'!';
        guest
    });
    assert_eq!(guests.each_mut().map(|guest| &memory(guest)[..4]), [b"!ddd", b"d!dd", b"dd!d", b"ddd!"]);
    assert_eq!(counts(&engine), [4, 3, 0]);
}

#[test]
fn data_that_suits_no_image_is_copied() {
    let data = "d".repeat(DATA);
    for (segments, last) in [
        (r#"(data (i32.const 9) "d")"#.to_owned(), 9),
        (format!(r#"(global i32 (i32.const 1)) (data (global.get 0) "{data}")"#), DATA),
        (format!(r#"(data (i32.const 0) "{data}") (data (i32.const 0x3f0000) "d")"#), 0x3f0000),
        (format!(r#"(memory 1) (data (i32.const 1) "{data}") (data (memory 1) (i32.const 60000) "d")"#), DATA),
    ] {
        let engine = engine(&mut Config::new());
        let module = Module::new(&engine, format!(r#"(memory (export "memory") 64) {segments}"#)).unwrap();
        for _ in 0..3 {
            let mut guest = instantiate(&Linker::new(), &module, &engine).unwrap();
            assert_eq!(memory(&mut guest)[last..][..2], *b"d\0");
            memory(&mut guest)[last..][..2].fill(1);
        }
        assert_eq!(counts(&engine), [3, 0, 1]);
    }
}

#[test]
fn a_failed_instantiation_shows_no_data_and_leaves_no_home() {
    let engine = engine(&mut Config::new());
    let failing = format!(
        r#"(import "host" "table" (table 1 funcref)) (memory 1) (data (i32.const 0) "{}")
        (func $peek (result i32) (i32.load (i32.const 0))) (elem (i32.const 0) $peek) (elem (i32.const 1) $peek)"#,
        "d".repeat(DATA)
    );
    let failing = Module::new(&engine, failing).unwrap();
    for _ in 0..3 {
        let mut store = Store::new(&engine, ());
        let mut linker = Linker::new();
        linker.define_unknown_imports_as_default_values(&mut store, &failing).unwrap();
        assert_eq!(linker.instantiate(&mut store, &failing).unwrap_err().trap(), Some(Trap::TableOutOfBounds));
        let table = linker.get(&mut store, "host", "table").unwrap().into_table().unwrap();
        let peek = table.get(&mut store, 0).unwrap().funcref().unwrap().unwrap();
        assert_eq!(peek.call(&mut store, &[]).unwrap(), [0.into()]);
    }
    assert_eq!(counts(&engine), [3, 2, 0]);
}

#[test]
fn a_host_function_that_an_instance_passes_on_keeps_the_type_that_it_had_there() {
    let types = "(type $base (sub (func))) (type $sub (sub $base (func))) (type $plain (func))";
    let relay = format!(r#"{types} (import "host" "f" (func $f (type $sub))) (export "f" (func $f))"#);
    let importer = |ty: &str| {
        format!(
            r#"{types} (import "" "" (func $f (type {ty}))) (table funcref (elem $f))
            (func (export "call") (call_indirect (type $sub) (i32.const 0)))"#
        )
    };
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config, Linker::new().func_wrap("host", "f", || ()), &relay);
        let imports = [guest.instance.get_export(&mut guest.store, "f").unwrap()];
        let [base, plain] = ["$base", "$plain"].map(|ty| Module::new(guest.store.engine(), importer(ty)).unwrap());
        assert_eq!(Instance::new(&mut guest.store, &plain, &imports).unwrap_err().kind(), ErrorKind::Link);
        guest.instance = Instance::new(&mut guest.store, &base, &imports).unwrap();
        guest.run("call", ());
    });
}

#[test]
fn a_function_reference_is_made_at_its_first_use_in_each_instance() {
    let source = r#"
        (type $get (func (result i32)))
        (import "host" "seven" (func $seven (type $get)))
        (global $value (mut i32) (i32.const 0))
        (func $own (type $get) (global.get $value))
        (elem declare func $own $seven)
        (func (export "sum") (param $value i32) (param $turns i32) (result f64) (local $sum f64)
            (global.set $value (local.get $value))
            (loop $again
                (f64.add (local.get $sum) (f64.const 0.5))
                (i32.mul (local.get $value) (ref.test (ref $get) (ref.func $own)))
                (i32.add (call_ref $get (ref.func $own)))
                (i32.add (call_ref $get (ref.func $seven)))
                (local.set $sum (f64.add (f64.convert_i32_u)))
                (br_if $again (local.tee $turns (i32.sub (local.get $turns) (i32.const 1)))))
            (local.get $sum))"#;
    in_every_tier(|_, config| {
        let (engine, mut linker) = (engine(config), Linker::new());
        linker.func_wrap("host", "seven", || 7);
        let module = Module::new(&engine, source).unwrap();
        for value in 1..5 {
            let sum: f64 = instantiate(&linker, &module, &engine).unwrap().call("sum", (value, 100_000)).unwrap();
            assert_eq!(sum, 100_000.0 * (7.5 + f64::from(2 * value)));
        }
    });
}
