//! What the optimiser guesses at casts, switches and rare calls, and what it does when its guards keep missing.

use stoker::{Config, Tier, Trap};

use crate::inlining::{stress, warmed};
use crate::support::{Guest, counting, frame_names, same_in_every_tier};

/// Casts an object of one of three types, an `i31` or a null, in each of the three ways.
const CASTS: &str = r#"(module
    (type $shape (sub (struct))) (type $round (sub $shape (struct (field i32)))) (type $flat (sub $shape (struct (field i64))))
    (type $other (struct (field f32)))
    (table $things 5 anyref)
    (elem (table $things) (i32.const 0) anyref
        (struct.new_default $round) (struct.new_default $flat) (struct.new_default $other) (ref.i31 (i32.const 1)))
    (func (export "test") (param i32) (result i32) (ref.test (ref $shape) (table.get $things (local.get 0))))
    (func (export "cast") (param i32) (result i32) (ref.is_null (ref.cast (ref null $shape) (table.get $things (local.get 0)))))
    (func (export "branch") (param i32) (result i32)
        (block (result anyref) (br_on_cast_fail 0 anyref (ref $shape) (table.get $things (local.get 0))) (return (i32.const 1)))
        (drop) (i32.const 0)))"#;

#[test]
fn a_cast_tests_for_its_usual_type_and_is_right_for_the_rest() {
    let failure = Err(Trap::CastFailure);
    let is_shape = [1, 1, 0, 0, 0].map(Ok);
    for (name, expected) in
        [("test", is_shape), ("branch", is_shape), ("cast", [Ok(0), Ok(0), failure, failure, Ok(1)])]
    {
        // The usual type may be one that fails.
        for usual in [0, 2].into_iter().filter(|&usual| expected[usual].is_ok()) {
            for (jit, counts) in [("", (1, 4)), ("no-hot-types", (0, 0))] {
                let mut guest = warmed(stress("guard/*").jit(jit).unwrap(), CASTS, name, usual as i32);
                let call = |thing: i32| guest.call::<_, i32>(name, thing).map_err(|error| error.trap().unwrap());
                assert_eq!([0, 1, 2, 3, 4].map(call), expected, "{name}");
                assert_eq!((guest.total("guard/type/hit"), guest.total("guard/type/miss")), counts, "{name} {jit}");
            }
        }
    }
}

#[test]
fn a_switch_tests_for_its_usual_arm_and_is_right_for_the_rest() {
    let source = r#"(module (func (export "f") (param i32) (result i32)
        (block (result i32) (block (result i32) (block (result i32)
            (br_table 0 1 2 3 1 0 (i32.const 7) (local.get 0)))
            (i32.add (i32.const 10))) (i32.add (i32.const 100))) (i32.add (i32.const 1000))))"#;
    for (jit, usual, hits) in [("", 1, 1), ("no-hot-arms", 1, 0), ("", 99, 0)] {
        let mut guest = warmed(stress("guard/*").jit(jit).unwrap(), source, "f", usual);
        let results = [0, 1, 2, 3, 4, 5, -1].map(|arm| guest.call::<_, i32>("f", arm).unwrap());
        assert_eq!(results, [1117, 1107, 1007, 7, 1107, 1117, 1117]);
        assert_eq!(guest.total("guard/arm"), hits, "{jit} {usual}");
    }
}

/// Takes its argument or 7.5, by whether the argument is less than 2.
const CHOICE: &str = r#"(module (func (export "f") (param $x f64) (result f64)
    (select (local.get $x) (f64.const 7.5) (f64.lt (local.get $x) (f64.const 2)))))"#;

/// AArch64 has a conditional move for floats, and never does.
const MAY_BLEND: i128 = cfg!(target_arch = "x86_64") as i128;

#[test]
fn a_choice_of_floats_is_a_blend_unless_it_is_biased() {
    for (jit, seen, blends) in
        [("", [1.0, 3.0], 1), ("", [1.0, 1.0], 0), ("", [3.0, 3.0], 0), ("no-blend", [1.0, 3.0], 0)]
    {
        let mut config = stress("ir/bitselect");
        let mut guest = Guest::new(config.jit("base-count=40").unwrap().jit(jit).unwrap(), CHOICE);
        seen.iter().cycle().take(200).for_each(|&x| _ = guest.call::<f64, f64>("f", x).unwrap());
        let before = guest.total("ir/bitselect");
        assert_eq!([1.0, 2.0, f64::NAN].map(|x| guest.call::<f64, f64>("f", x).unwrap()), [1.0, 7.5, 7.5]);
        assert_eq!(guest.total("ir/bitselect") - before, 3 * blends * MAY_BLEND, "{jit} {seen:?}");
    }
}

#[test]
fn with_no_profile_a_choice_is_a_blend_unless_a_loop_may_carry_its_condition() {
    for (compared, blends) in [("(f64.load (i32.const 0))", 3), ("(local.get $x)", 0)] {
        let source = format!(
            r#"(module (memory 1) (func (export "f") (param $turns i32) (result f64) (local $x f64)
                (loop
                    (f64.add (local.get $x) (f64.const 1)) (f64.const 7.5) (f64.lt {compared} (f64.const 9))
                    (local.set $x (select))
                    (br_if 0 (local.tee $turns (i32.sub (local.get $turns) (i32.const 1)))))
                (local.get $x)))"#
        );
        let mut guest = Guest::new(Config::new().tier(Tier::Opt).counters(counting("ir/bitselect")), &source);
        assert_eq!(guest.call::<i32, f64>("f", 3).unwrap(), 3.0);
        assert_eq!(guest.total("ir/bitselect"), blends * MAY_BLEND, "{compared}");
    }
}

#[test]
fn a_choice_of_floats_keeps_every_bit_whatever_its_condition() {
    type Holds = fn(&f32, &f32) -> bool;
    let comparisons: [(&str, Holds); 6] =
        [("eq", f32::eq), ("ne", f32::ne), ("lt", f32::lt), ("le", f32::le), ("gt", f32::gt), ("ge", f32::ge)];
    let floats = [0.0, -0.0, 1.0, f32::from_bits(0x7fa0_0001), f32::from_bits(0xffc0_0002)];
    let pairs: Vec<(f32, f32)> = floats.iter().flat_map(|&a| floats.map(|b| (a, b))).collect();
    // The comparison as it is, negated, and hidden in arithmetic.
    let forms = [("", false), ("(i32.eqz)", true), ("(i32.mul (i32.const 256))", false)];
    for ((name, holds), (form, negates)) in comparisons.into_iter().flat_map(|it| forms.map(|form| (it, form))) {
        let test = format!("(f32.{name} (local.get 0) (local.get 1)) {form}");
        let source = format!(
            r#"(module (func (export "f") (param f32 f32) (result i32 i32 f64)
                (local.get 0) (local.get 1) {test} (select) (i32.reinterpret_f32)
                (local.get 1) (local.get 0) {test} (select) (i32.reinterpret_f32)
                (f64.const 0.1) (f64.const -0.3) {test} (select)))"#
        );
        let mut guest = Guest::new(Config::new().tier(Tier::Opt), &source);
        for &(a, b) in &pairs {
            let (yes, no, wide) = if holds(&a, &b) != negates { (a, b, 0.1) } else { (b, a, -0.3) };
            let expected = (yes.to_bits().cast_signed(), no.to_bits().cast_signed(), wide);
            assert_eq!(guest.call::<_, (i32, i32, f64)>("f", (a, b)).unwrap(), expected, "{test} of {a} and {b}");
        }
    }
}

/// Keeps a dozen integers and an object alive across a call that only an argument other than zero makes.
fn with_rare_call(call: &str) -> String {
    let each = |text: &str| (1..=12).map(|n| text.replace('#', &n.to_string())).collect::<String>();
    let (locals, sum) = (each("(local $v# i32)"), each("(i32.add (local.get $v#))"));
    let fill = each("(local.set $v# (i32.load8_u (i32.const #)))");
    format!(
        r#"(module (memory 1) (data (i32.const 1) "\01\02\03\04\05\06\07\08\09\0a\0b\0c")
        (type $box (struct (field i32))) (type $rare (func (param i32 i32 i32 i32 i64) (result i32)))
        (table funcref (elem $rare))
        (func $rare (type $rare) (drop (struct.new_default $box))
            (i32.div_s (i32.wrap_i64 (local.get 4)) (i32.sub (local.get 1) (local.get 0)))
            (i32.add (i32.sub (local.get 3) (local.get 2))))
        (func $often (export "f") (param $x i32) (result i32) {locals} (local $got i32) (local $box (ref $box))
            {fill} (local.set $box (struct.new $box (i32.const 1000)))
            (if (local.get $x)
                (then (local.get $x) (local.get $v2) (local.get $v3) (local.get $v5) (i64.const 100) {call} (local.set $got)))
            (i32.add (struct.get $box 0 (local.get $box)) (local.get $got))
            {sum}))"#
    )
}

#[test]
fn a_rare_call_keeps_the_registers_and_the_frame_of_its_caller() {
    for call in ["(call $rare)", "(call_indirect (type $rare) (i32.const 0))"] {
        let mut config = stress("inline/*");
        let mut guest = warmed(config.jit("no-inline").unwrap().gc_stress(true), &with_rare_call(call), "f", 0);
        assert_eq!([0, 1].map(|x| guest.call::<_, i32>("f", x).unwrap()), [1078, 1180]);
        assert_eq!(frame_names(&guest.call::<_, i32>("f", 2).unwrap_err()), ["rare", "often"]);
    }
}

/// Many callers, so that their calls lie at every alignment. They cannot inline what has a tail call.
fn dispatcher() -> String {
    let callers = (0..8).map(|n| {
        let padding = "(global.set 0 (local.get 0)) (call $pad)".repeat(n);
        format!("(func $caller{n} (param i32) (result i32) {padding} (call $dispatch (local.get 0)))")
    });
    let sum: String = (0..8).map(|n| format!("(i32.add (call $caller{n} (local.get 0)))")).collect();
    format!(
        r#"(module (type $op (func (result i32))) (table funcref (elem $one $ten $hundred)) (global (mut i32) (i32.const 0))
        (func $one (type $op) (i32.const 1)) (func $ten (type $op) (i32.const 10)) (func $hundred (type $op) (i32.const 100))
        (func $same (param i32) (result i32) (local.get 0)) (func $nothing) (func $pad (return_call $nothing))
        (func $dispatch (param i32) (result i32) (return_call $same (call_indirect (type $op) (local.get 0))))
        {} (func (export "f") (param i32) (result i32) (i32.const 0) {sum}))"#,
        callers.collect::<String>()
    )
}

#[test]
fn guards_that_keep_missing_lead_to_one_recompilation() {
    for (jit, adapted) in [("", (8, 0)), ("code-limit=1M", (8, 0)), ("no-recompile", (0, 8))] {
        let mut guest = warmed(stress("guard/*").jit(jit).unwrap(), &dispatcher(), "f", 0);
        let mut phase = |target: i32| {
            (0..10).for_each(|_| assert_eq!(guest.call::<_, i32>("f", target).unwrap(), 8 * 10_i32.pow(target as u32)));
            guest.store.harvest();
            guest.store.engine().counters().reset();
            guest.call::<_, i32>("f", target).unwrap();
            (guest.total("guard/hit"), guest.total("guard/miss"))
        };
        assert_eq!(phase(1), adapted, "{jit}");
        assert_eq!((phase(0), phase(2)), ((8, 0), (0, 8)), "{jit}");
    }
}

#[test]
fn a_typed_table_needs_no_check_of_signatures() {
    let comparisons = |element: &str| {
        let source = format!(
            r#"(module (type $op (func (result i32))) (table 2 {element}) (func $f (type $op) (i32.const 5))
            (elem (i32.const 0) (ref $op) (ref.func $f))
            (func (export "call") (param i32) (result i32) (call_indirect (type $op) (local.get 0))))"#
        );
        let outcomes = same_in_every_tier(|config| {
            let mut guest = Guest::new(config, &source);
            [0, 1, 2].map(|index| guest.call::<_, i32>("call", index).map_err(|error| error.trap().unwrap()))
        });
        assert_eq!(outcomes, [Ok(5), Err(Trap::UninitializedElement), Err(Trap::UndefinedElement)]);
        let mut guest = Guest::new(Config::new().tier(Tier::Opt).counters(counting("ir/icmp")), &source);
        guest.call::<_, i32>("call", 0).unwrap();
        guest.total("ir/icmp")
    };
    assert_eq!(comparisons("(ref null $op)"), comparisons("funcref") - 1);
}

/// A function as Go writes them: it visits blocks 0, 2, 1 and 3, and notes each in a digit.
const GOTOS: &str = r#"(module (func $go (export "f") (param $pc i32) (result i32) (local $trail i32)
    (loop $top (block $b3 (block $b2 (block $b1 (block $b0 (br_table $b0 $b1 $b2 $b3 (local.get $pc)))
        (local.set $trail (i32.const 9))
        (local.set $pc (i32.const 2)) (br $top))
        (local.set $trail (i32.add (i32.mul (local.get $trail) (i32.const 10)) (i32.const 1)))
        (local.set $pc (i32.const 77)) (br $top))
        (local.set $trail (i32.add (i32.mul (local.get $trail) (i32.const 10)) (i32.const 2)))
        (block (block (local.set $pc (i32.const 1)) (br $top)))))
    (local.get $trail)))"#;

#[test]
fn a_disguised_jump_goes_straight_to_its_target_and_is_counted_as_written() {
    let outcome = same_in_every_tier(|config| {
        let mut guest = Guest::new(config.counters(counting("opcode/*,yieldpoint/*")), GOTOS);
        let trails = [0, 1, 2, 3, 0].map(|pc| guest.call::<_, i32>("f", pc).unwrap());
        (trails, guest.total("opcode/br_table"), guest.total("yieldpoint/backedge/(go)"))
    });
    assert_eq!(outcome, ([921, 1, 21, 0, 921], 14, 9));

    let branches = |jit| {
        let mut guest =
            Guest::new(Config::new().tier(Tier::Opt).jit(jit).unwrap().counters(counting("ir/brif")), GOTOS);
        assert_eq!(guest.call::<_, i32>("f", 0).unwrap(), 921);
        guest.total("ir/brif")
    };
    // The check of the selector on entry is all that is left.
    assert_eq!([branches(""), branches("no-thread-jumps")], [1, 9]);
}
