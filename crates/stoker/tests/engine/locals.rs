//! A function does the same whether its locals are merged, or live in registers.

use stoker::Tier;
use wasm_encoder::{CodeSection, Encode, RawSection, ValType};
use wasmparser::{Parser, Payload};

use crate::generated::checks::{agrees_with_wasmi, tiers_agree_under_collection};
use crate::generated::{cases, heap_cases, ours};
use crate::support::{Guest, counting, in_every_tier, on_every_processor};

/// The same module, with enough more locals in each function that its own are merged.
fn padded(wasm: &[u8]) -> Vec<u8> {
    let mut module = wasm_encoder::Module::new();
    let (mut code, mut bodies) = (CodeSection::new(), 0);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload.unwrap() {
            Payload::CodeSectionStart { count, .. } => bodies = count,
            Payload::CodeSectionEntry(body) => {
                let (mut reader, mut bytes) = (body.get_binary_reader(), Vec::new());
                let instrs = body.get_binary_reader_for_operators().unwrap().bytes_remaining();
                (reader.read_var_u32().unwrap() + 1).encode(&mut bytes);
                bytes.extend(reader.read_bytes(reader.bytes_remaining() - instrs).unwrap());
                600_u32.encode(&mut bytes);
                ValType::I64.encode(&mut bytes);
                bytes.extend(reader.read_bytes(instrs).unwrap());
                if code.raw(&bytes).len() == bodies {
                    module.section(&code);
                }
            }
            other => {
                if let Some((id, range)) = other.as_section() {
                    module.section(&RawSection { id, data: &wasm[range.start as usize..range.end as usize] });
                }
            }
        }
    }
    module.finish()
}

#[test]
fn random_modules_agree_with_wasmi_once_their_locals_are_merged() {
    let mut entered = 0;
    for mut case in cases(16) {
        case.wasm = padded(&case.wasm);
        entered += agrees_with_wasmi(&case, None, |_| {});
    }
    assert!(entered > 0 || std::env::var_os("STOKER_SEEDS").is_some());
}

#[test]
fn merged_references_survive_collections_and_exceptions() {
    for mut case in heap_cases(8) {
        let expected = ours::run(&case, &mut stoker::Config::new(), None).outcome;
        case.wasm = padded(&case.wasm);
        assert_eq!(ours::run(&case, &mut stoker::Config::new(), None).outcome, expected);
        tiers_agree_under_collection(&case);
    }
}

/// Without merging, the frames would take 24 MB.
#[test]
fn short_lived_locals_take_little_stack_and_keep_their_values_across_osr() {
    let steps: String = (2..2002)
        .map(|local| format!("(local.set {local} (i64.add (local.get {}) (i64.const 1)))", local - 1))
        .collect();
    let source = format!(
        r#"(func $down (export "down") (param $depth i32) (result i64) (local {})
            (local.set 1 (i64.const 0))
            (if (i32.eqz (local.get $depth)) (then (return (i64.const 0))))
            {steps}
            (local.set 2002 (i64.const 0))
            (loop (br_if 0 (i64.lt_u (local.tee 2002 (i64.add (local.get 2002) (i64.const 1))) (i64.const 50))))
            (call $down (i32.sub (local.get $depth) (i32.const 1)))
            (i64.add (local.get 2001)) (i64.add (local.get 2002)))"#,
        "i64 ".repeat(2002)
    );
    on_every_processor(|tier, config| {
        let mut guest = Guest::new(config.max_stack(1 << 20).counters(counting("osr/*")), &source);
        assert_eq!(guest.call::<_, i64>("down", 1500).unwrap(), 1500 * 2050);
        assert!(tier != Tier::Stress || guest.total("osr/entered") > 0);
    });
}

/// Its locals are mentioned often enough to live in registers.
fn accumulating(step: &str) -> String {
    format!(
        r#"(func (export "f") (param $n i32) (result i64) (local $sum i64) (local $old i32) (local $odd i32)
            (loop $again
                (local.set $sum (i64.add (local.get $sum) (i64.extend_i32_u (local.get $n))))
                {step}
                (local.set $odd (i32.add (local.get $odd) (i32.and (local.get $n) (i32.const 1))))
                (local.set $old (i32.sub (local.get $n) (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
                (local.set $old (i32.sub (local.get $odd) (local.get $old)))
                (br_if $again (local.get $n)))
            (i64.add (local.get $sum) (i64.extend_i32_u (i32.add (local.get $old) (local.get $odd)))))
        (func $clobber (param i32 i32 i32 i32)
            (local.set 0 (i32.add (local.get 0) (local.get 1))) (local.set 1 (i32.add (local.get 1) (local.get 2)))
            (local.set 2 (i32.add (local.get 2) (local.get 3))) (local.set 3 (i32.add (local.get 3) (local.get 0)))
            (call $inner))"#
    )
}

#[test]
fn locals_in_registers_survive_calls_throws_and_the_move_to_other_code() {
    let call = "(call $clobber (i32.const 1) (i32.const 2) (i32.const 3) (i32.const 4))";
    let throws = "(tag $tag) (func $inner (throw $tag))";
    for (rest, step) in [
        ("(func $inner)", call.to_owned()),
        ("(func $inner)", format!("(block (try_table (catch_all 0) {call}))")),
        (throws, format!("(block (try_table (catch_all 0) {call}))")),
        // The guess at handlers misses one that has a result.
        (throws, format!("(block (drop (try_table (result i32) (catch_all 0) {call} (i32.const 0))))")),
    ] {
        in_every_tier(|tier, config| {
            let mut guest = Guest::new(config.counters(counting("osr/*")), format!("{} {rest}", accumulating(&step)));
            assert_eq!(guest.call::<_, i64>("f", 1000).unwrap(), 500_500 + 499 + 500, "{tier} {step}");
            assert!(tier != Tier::Stress || guest.total("osr/entered") > 0);
        });
    }
}
