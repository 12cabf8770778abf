//! Traps name their cause and place, and leave the store fit to use. Stack overflow is one of them.

use std::thread;

use stoker::{Caller, Config, ErrorKind, Linker, Result, Tier, Trap};

use crate::support::{Guest, frame_names, in_every_tier, on_every_processor, same_in_every_tier};

/// A cause, an instruction that has it, and the first byte of that instruction.
const FAULTS: [(Trap, &str, u8); 16] = [
    (Trap::Unreachable, "unreachable", 0x00),
    (Trap::MemoryOutOfBounds, "(drop (i32.load (i32.const 65533)))", 0x28),
    (Trap::MemoryOutOfBounds, "(i64.store offset=0xffffffff (i32.const -1) (i64.const 0))", 0x37),
    (Trap::MemoryOutOfBounds, "(drop (i32.load $wide offset=8 (i64.const -4)))", 0x28),
    (Trap::MemoryOutOfBounds, "(memory.fill (i32.const 1) (i32.const 0) (i32.const 65536))", 0xfc),
    (Trap::TableOutOfBounds, "(drop (table.get (i32.const 2)))", 0x25),
    (Trap::TableOutOfBounds, "(table.fill (i32.const 1) (ref.null func) (i32.const 2))", 0xfc),
    (Trap::UndefinedElement, "(call_indirect (i32.const 2))", 0x11),
    (Trap::UninitializedElement, "(call_indirect (i32.const 1))", 0x11),
    (Trap::SignatureMismatch, "(return_call_indirect (param i32) (i32.const 0) (i32.const 0))", 0x13),
    (Trap::NullReference, "(drop (ref.as_non_null (ref.null func)))", 0xd4),
    (Trap::NullFunction, "(call_ref $void (ref.null $void))", 0x14),
    (Trap::DivisionByZero, "(drop (i64.rem_u (i64.const 1) (i64.const 0)))", 0x82),
    (Trap::IntegerOverflow, "(drop (i32.div_s (i32.const 0x80000000) (i32.const -1)))", 0x6d),
    (Trap::IntegerOverflow, "(drop (i32.trunc_f32_u (f32.const -1)))", 0xa9),
    (Trap::InvalidConversion, "(drop (i64.trunc_f64_s (f64.const nan)))", 0xb0),
];

const ENDLESS: &str = r#"(func $down (export "down") (call $down)) (func (export "one") (result i32) i32.const 1)"#;

#[test]
fn each_trap_has_its_cause_and_the_offset_of_its_instruction() {
    for (trap, instruction, opcode) in FAULTS {
        println!("{instruction}");
        let source = format!(
            r#"(type $void (func)) (memory 1) (memory $wide i64 1) (table 2 funcref) (elem (i32.const 0) $inner)
            (func $inner nop {instruction} nop) (func $outer (export "outer") nop (call $inner) nop)"#
        );
        let wasm = wat::parse_str(source).unwrap();
        on_every_processor(|tier, config| {
            let mut guest = Guest::new(config, &wasm);
            let error = (0..6).map(|_| guest.fail("outer", ())).last().unwrap();
            assert_eq!((error.kind(), error.trap()), (ErrorKind::Trap, Some(trap)));
            assert_eq!(frame_names(&error), ["inner", "outer"]);
            let frames = error.backtrace().unwrap().frames();
            assert_eq!([0, 1].map(|frame| wasm[frames[frame].offset() as usize]), [opcode, 0x10]);
            assert_eq!(frames[0].is_optimized(), matches!(tier, Tier::Opt | Tier::Stress));
        });
    }
}

#[test]
fn a_store_that_is_partly_out_of_bounds_writes_nothing() {
    let source = r#"(memory (export "memory") 1)
        (func (export "store") (param i32) (v128.store (local.get 0) (v128.const i64x2 -1 -1)))
        (func (export "copy") (param i32)
            (i64.store (i32.const 0) (i64.const -1)) (memory.copy (local.get 0) (i32.const 0) (i32.const 24)))"#;
    on_every_processor(|_, config| {
        let mut guest = Guest::new(config, source);
        for (name, address) in [("store", 65521), ("store", 65528), ("copy", 65513), ("copy", 65520)] {
            assert_eq!(guest.fail(name, address).trap(), Some(Trap::MemoryOutOfBounds));
        }
        let memory = guest.instance.get_memory(&mut guest.store, "memory").unwrap();
        assert_eq!(memory.data(&guest.store)[65504..], [0; 32]);
    });
}

fn assert_overflows_and_recovers(config: &Config, source: &str) {
    let mut guest = Guest::new(config, source);
    for _ in 0..2 {
        let error = guest.fail("down", ());
        assert_eq!(error.trap(), Some(Trap::StackOverflow));
        assert_eq!(frame_names(&error)[0], "down");
        assert_eq!(guest.call::<_, i32>("one", ()).unwrap(), 1);
    }
}

#[test]
fn endless_recursion_overflows_the_stack() {
    for interruptible in [false, true] {
        on_every_processor(|_, config| assert_overflows_and_recovers(config.interruptible(interruptible), ENDLESS));
    }
}

#[test]
fn the_embedders_own_stack_may_be_tiny() {
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config, ENDLESS);
        let tiny = thread::Builder::new().stack_size(64 << 10).spawn(move || guest.fail("down", ()));
        let error = tiny.unwrap().join().unwrap();
        assert_eq!(error.trap(), Some(Trap::StackOverflow));
        assert!(error.backtrace().unwrap().depth() > 50_000);
    });
}

#[test]
fn huge_frames_cannot_step_over_the_limit() {
    let locals = "v128 ".repeat(49_000);
    // Values that are live across the call make the optimised frame large too.
    let (loads, stores) = ("(v128.load (i32.const 0)) i32.const 0 i32.const 0 i32.store ", "v128.xor ");
    let source = format!(
        r#"(memory 1) (func (export "one") (result i32) i32.const 1)
        (func $down (export "down") (local {locals}) i32.const 0 {} (call $down) local.get 48999 {} v128.store)"#,
        loads.repeat(300),
        stores.repeat(300),
    );
    in_every_tier(|_, config| assert_overflows_and_recovers(config.max_stack(20 << 20), &source));
}

#[test]
fn recursion_through_the_host_overflows_the_stack() {
    let source = r#"(import "host" "back" (func $back)) (func $down (export "down") (call $back))
        (func (export "tail") (return_call $back))"#;
    for name in ["down", "tail"] {
        let back = move |mut caller: Caller<'_, ()>| -> Result<()> {
            caller.get_export(name).unwrap().into_func().unwrap().call(&mut caller, &[]).map(drop)
        };
        in_every_tier(|_, config| {
            let mut guest = Guest::linked(config, Linker::new().func_wrap("host", "back", back), source);
            assert_eq!(guest.fail(name, ()).trap(), Some(Trap::StackOverflow));
        });
    }
}

#[test]
fn tail_calls_need_no_stack() {
    let source = r#"(table funcref (elem $even))
        (func $even (export "even") (param i64) (result i32)
            (if (i64.eqz (local.get 0)) (then (return (i32.const 1))))
            (return_call $odd (i64.const 0) (i64.const 0) (i64.const 0) (i64.const 0) (i64.const 0) (i64.const 1)
                (local.get 0)))
        (func $odd (param i64 i64 i64 i64 i64 i64 i64) (result i32)
            (return_call_indirect (param i64) (result i32) (i64.sub (local.get 6) (local.get 5)) (i32.const 0)))"#;
    for measured in [false, true] {
        on_every_processor(|_, config| {
            config.deterministic(measured).profile(measured).stacks(measured);
            assert_eq!(Guest::new(config, source).call::<_, i32>("even", 2_000_000i64).unwrap(), 1);
        });
    }
}

#[test]
fn a_deterministic_overflow_comes_at_the_same_depth_in_every_tier() {
    let counts = same_in_every_tier(|config| {
        let mut guest = Guest::new(config.deterministic(true).profile(true), ENDLESS);
        let depths = [(); 2].map(|()| guest.fail("down", ()).backtrace().unwrap().depth());
        (depths, guest.profile().instructions(), guest.profile().functions[0].calls)
    });
    assert_eq!(counts, ([100_001; 2], 200_000, 200_000));
}

#[test]
fn deterministic_arithmetic_makes_only_the_canonical_nan() {
    let source = r#"(func (export "f") (param f32 f64) (result f32 f64 v128)
        (f32.add (local.get 0) (local.get 0)) (f64.sqrt (local.get 1)) (f32x4.floor (f32x4.splat (local.get 0))))"#;
    on_every_processor(|_, config| {
        let mut guest = Guest::new(config.deterministic(true), source);
        let (single, double, vector): (f32, f64, u128) = guest.call("f", (f32::from_bits(0xffc0_1234), -1.0)).unwrap();
        assert_eq!((single.to_bits(), double.to_bits()), (0x7fc0_0000, 0x7ff8 << 48));
        assert_eq!(vector, 0x7fc0_0000_7fc0_0000_7fc0_0000_7fc0_0000);
    });
}

#[test]
fn a_long_backtrace_is_folded_and_cut_short() {
    let text = same_in_every_tier(|config| {
        Guest::new(config.deterministic(true), ENDLESS).fail("down", ()).backtrace().unwrap().to_string()
    });
    let lines: Vec<&str> = text.lines().collect();
    assert!(matches!(lines[..], [_, run, rest] if run.ends_with("down (99 times)") && rest.contains("99901 more")));
}
