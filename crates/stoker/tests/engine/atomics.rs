//! Atomic instructions: their traps, and what one thread sees of another's.

use std::thread;

use stoker::{Config, Engine, Limits, Linker, SharedMemory, Trap};
use stoker_module::Opcode;

use crate::support::{Guest, on_every_processor};

/// Instantiates a module on two threads with one memory, and calls an export with each thread's number.
fn on_two_threads(config: &Config, functions: &str) -> ([i32; 2], SharedMemory) {
    let source = format!(r#"(import "host" "memory" (memory 1 9 shared)) {functions}"#);
    let engine = Engine::new(config);
    let memory = SharedMemory::new(&engine, Limits::new(1, Some(9)).shared()).unwrap();
    let run = |number: i32| {
        let mut linker = Linker::new();
        linker.define("host", "memory", memory.clone());
        Guest::of(&engine, &linker, &source).call("run", number).unwrap()
    };
    let results = thread::scope(|scope| [0, 1].map(|it| scope.spawn(move || run(it))).map(|it| it.join().unwrap()));
    (results, memory)
}

#[test]
fn mnemonics_are_those_of_the_text_format() {
    let opcodes =
        [Opcode::AtomicFence, Opcode::MemoryAtomicWait32, Opcode::I32AtomicLoad8U, Opcode::I64AtomicRmw16AddU];
    let names = ["atomic.fence", "memory.atomic.wait32", "i32.atomic.load8_u", "i64.atomic.rmw16.add_u"];
    assert_eq!(opcodes.map(Opcode::mnemonic), names);
}

#[test]
fn an_access_traps_if_it_is_unaligned_and_else_if_it_is_out_of_bounds() {
    let accesses = [
        "(drop (i32.atomic.load AT))",
        "(i64.atomic.store32 AT (i64.const 1))",
        "(drop (i32.atomic.rmw.sub AT (i32.const 1)))",
        "(drop (i32.atomic.rmw.or AT (i32.const 1)))",
        "(global.set 0 (i32.atomic.rmw.and AT (i32.const 1)))",
        "(drop (i32.atomic.rmw.cmpxchg AT (i32.const 1) (i32.const 2)))",
        "(drop (memory.atomic.notify AT (i32.const 1)))",
    ];
    for (memory, address) in [("1", "(i32.wrap_i64 (local.get 0))"), ("i64 1 1 shared", "(local.get 0)")] {
        let function = |access: &str| {
            format!(
                r#"(func (export "{access}") (param i64) {})"#,
                access.replace("AT", &format!("offset=3 {address}"))
            )
        };
        let source = format!("(memory {memory}) (global (mut i32) (i32.const 0)) {}", accesses.map(function).concat());
        on_every_processor(|_, config| {
            let mut guest = Guest::new(config, &source);
            for access in accesses {
                guest.run(access, 65_529_i64);
                for address in [0_i64, 2, 65_536] {
                    assert_eq!(guest.fail(access, address).trap(), Some(Trap::UnalignedAtomic), "{access}");
                }
                for address in [65_533_i64, -3, -7] {
                    assert_eq!(guest.fail(access, address).trap(), Some(Trap::MemoryOutOfBounds), "{access}");
                }
            }
        });
    }
}

#[test]
fn no_update_is_lost() {
    let source = r#"(func (export "run") (param $me i32) (result i32) (local $turn i32) (local $old i32)
        (loop
            (drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1)))
            (drop (i64.atomic.rmw32.sub_u (i32.const 4) (i64.const -1)))
            (local.set $old (i32.atomic.rmw8.xor_u (i32.const 8) (i32.shl (i32.const 1) (local.get $me))))
            (if (i32.and (i32.xor (i32.shr_u (local.get $old) (local.get $me)) (local.get $turn)) (i32.const 1))
                (then unreachable))
            (loop (br_if 0 (i32.atomic.rmw16.cmpxchg_u (i32.const 10) (i32.const 0) (i32.const 1))))
            (i32.store (i32.const 12) (i32.add (i32.load (i32.const 12)) (i32.const 1)))
            (i32.atomic.store16 (i32.const 10) (i32.const 0))
            (br_if 0 (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 100000))))
        (local.get $turn))"#;
    on_every_processor(|_, config| {
        let mut bytes = [0; 16];
        on_two_threads(config, source).1.read(0, &mut bytes).unwrap();
        assert_eq!(bytes.as_chunks().0, [200_000_u32, 200_000, 0, 200_000].map(u32::to_le_bytes));
    });
}

/// The reader has just stored to both the flag and the datum, so either could be answered from its own store.
#[test]
fn a_spin_sees_another_threads_stores_and_growth() {
    for spin in ["(i32.eqz (i32.atomic.load offset=4 (local.get $me)))", "(i32.eq (memory.size) (i32.const 1))"] {
        let source = format!(
            r#"(func (export "run") (param $me i32) (result i32)
            (if (local.get $me) (then
                (loop (br_if 0 (i32.eqz (i32.atomic.load (i32.const 0)))))
                (i32.store (i32.const 8) (i32.const 42))
                (drop (memory.grow (i32.const 1)))
                (i32.atomic.store (i32.const 4) (i32.const 1))
                (return (i32.const 0))))
            (i32.store offset=4 (local.get $me) (i32.const 0))
            (i32.store offset=8 (local.get $me) (i32.const 7))
            (drop (memory.size))
            (i32.atomic.store (local.get $me) (i32.const 1))
            (loop (br_if 0 {spin}))
            (memory.fill (i32.const 65536) (i32.const 1) (i32.const 1000))
            (i32.load offset=8 (local.get $me)))"#
        );
        on_every_processor(|_, config| assert_eq!(on_two_threads(config, &source).0, [42, 0]));
    }
}

#[test]
fn a_narrow_compare_exchange_ignores_the_upper_bits_of_what_it_expects() {
    let exchanges = ["8", "16", "32"]
        .map(|bits| format!("(i64.atomic.rmw{bits}.cmpxchg_u (i32.const 0) (local.get 0) (i64.const 9))"));
    let wrapped = "(i32.atomic.rmw.cmpxchg (i32.const 0) (i32.wrap_i64 (local.get 0)) (i32.const 9))".to_owned();
    for exchange in exchanges.into_iter().chain([wrapped]) {
        let source = format!(
            r#"(memory 1 1 shared) (data (i32.const 0) "\05")
            (func (export "f") (param i64) (result i32) (drop {exchange}) (i32.load (i32.const 0)))"#
        );
        on_every_processor(|_, config| {
            assert_eq!(Guest::new(config, &source).call::<_, i32>("f", 0x1_0000_0005_i64).unwrap(), 9, "{exchange}");
        });
    }
}
