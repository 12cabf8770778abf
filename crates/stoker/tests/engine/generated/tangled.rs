//! Programs that keep throwing, catching and allocating in the middle of expressions. Those of `wasm-smith` seldom catch.

use super::Random;

const FUNCTIONS: usize = 5;

const PRELUDE: &str = r#"(type $node (sub (struct (field (mut i32)) (field (mut (ref null $node))))))
    (type $wide (sub $node (struct (field (mut i32)) (field (mut (ref null $node))) (field f64) (field i16))))
    (type $nodes (array (mut (ref null $node)))) (type $f (func (param i32 (ref null $node)) (result i32)))
    (memory 1) (tag $a (param i32 (ref null $node))) (tag $b)
    (global $g (mut (ref null $node)) (struct.new_default $wide)) (table $t 2 (ref null $node))
    (func $weigh (param $r (ref null $node)) (result i32) (local $sum i32) (local $n i32)
        (block (loop
            (local.set $sum (i32.add (struct.get $node 0 (br_on_null 1 (local.get $r))) (i32.rotl (local.get $sum) (i32.const 5))))
            (local.set $r (struct.get $node 1 (local.get $r)))
            (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 4)))))
        (local.get $sum))"#;

/// In a template, `I` stands for an integer, `R` for a reference and `C` for a condition that seldom holds. `K` is the
/// number of an earlier function, `N` the depth of the expression, and `D` one of the two innermost labels.
///
/// Each `delegate` names a `try`, since V8 lets any other pass over the `try_table`s around its label.
const INTEGERS: &[&str] = &[
    "(i32.add I I)",
    "(local.tee $x (i32.xor I (local.get $y)))",
    "(local.tee $y (i32.mul I (i32.const 31)))",
    "(call $weigh R)",
    "(call $fK I R)",
    "(call_ref $f I R (ref.func $fK))",
    "(if (result i32) C (then (return_call $fK I R)) (else I))",
    "(ref.test (ref $wide) R)",
    "(i31.get_s (ref.i31 I))",
    "(block (result i32) (global.set $g R) (table.set $t (i32.const 1) R) I)",
    "(block (result i32) (struct.set $node 1 (br_on_null 0 I R) R))",
    "(block (result i32) (block (result (ref $wide)) (br 1 (call $weigh (br_on_cast 0 (ref null $node) (ref $wide) R))))
        (struct.get_s $wide 3))",
    "(if (result i32) C (then (throw $a I R)) (else I))",
    "(if (result i32) C (then (throw $b)) (else I))",
    "(block (result i32) (block (result i32 (ref null $node)) (br 1 (try_table (result i32) (catch $a 0) I)))
        (i32.add (call $weigh)))",
    "(block (result i32) (block (block (result i32 (ref null $node) exnref)
        (br 2 I (try_table (param i32) (result i32) (catch $b 1) (catch_ref $a 0) (i32.sub I))))
        (drop R) throw_ref) I)",
    "(block (result i32) (block (br 1 (try_table (result i32) (catch_all 0) I))) I)",
    "(block (result i32) (local.set $turnN (i32.const 0))
        (loop (if (i32.lt_u (local.tee $turnN (i32.add (local.get $turnN) (i32.const 1))) (i32.const 4)) (then
            (try_table (catch $b 1) (local.set $x (i32.add I (local.get $x))) (br 2))))) I)",
    "(block (result i32) try (result i32) I catch $a (i32.add (call $weigh)) catch $b I end)",
    "(block (result i32) I try (param i32) (result i32) (i32.sub I) catch $b I catch_all I end)",
    "(block (result i32) try (result i32) I catch_all (drop R) (if C (then (rethrow 1))) I end)",
    "(block (result i32) try (result i32) I catch $a drop try (param i32) (result i32) (i32.xor I)
        catch $b (br_if 2 I C) rethrow 1 end end)",
    "(block (result i32) try (result i32) try (result i32) try (result i32) I delegate D catch $b I end
        catch $a drop end)",
    "(block (result i32) try (result i32) (block (br 1 (try_table (result i32) (catch $b 0)
        try (result i32) I delegate 2 (i32.add I)))) I catch_all I end)",
    "(block (result i32) try (result i32) I end)",
    "(block (result i32) try (result i32) I catch_all (local.set $turnN (i32.const 0))
        (loop (drop R) (br_if 0 (i32.lt_u (local.tee $turnN (i32.add (local.get $turnN) (i32.const 1))) (i32.const 4))))
        rethrow 0 end)",
];

const REFERENCES: &[&str] = &[
    "(struct.new $node I R)",
    "(struct.new $wide I R (f64.const 1) I)",
    "(local.tee $r R)",
    "(local.tee $s R)",
    "(select (result (ref null $node)) R R C)",
    "(if (result (ref null $node)) C (then R) (else R))",
    "(array.get $nodes (array.new_fixed $nodes 2 R R) (i32.and I (i32.const 1)))",
    "(array.get $nodes (array.new $nodes R (i32.const 3)) (i32.rem_u I (i32.const 3)))",
    "(ref.cast (ref null $node) (any.convert_extern (extern.convert_any R)))",
];

const DEPTH: usize = 5;

fn expand(random: &mut Random, template: &str, depth: usize, function: usize) -> String {
    let is_possible = |template: &&str| function > 0 || !template.contains('K');
    let mut text = String::new();
    for letter in template.chars() {
        let choices: &[&str] = match letter {
            'I' if depth >= DEPTH => &["(local.get $x)", "(local.get $y)", "(i32.const 77)"],
            'R' if depth >= DEPTH => {
                &["(local.get $r)", "(local.get $s)", "(global.get $g)", "(table.get $t (i32.const 1))"]
            }
            'I' => INTEGERS,
            'R' => REFERENCES,
            'C' => &["(i32.eqz (i32.rem_u I (i32.const 5)))"],
            'D' => &["0", "1"],
            'K' | 'N' => {
                text += &if letter == 'K' { random.below(function) } else { depth }.to_string();
                continue;
            }
            _ => {
                text.push(letter);
                continue;
            }
        };
        let choice = std::iter::repeat_with(|| random.pick(choices)).find(is_possible).unwrap();
        let deeper = depth + 1 + random.below(2);
        text += &expand(random, choice, deeper, function);
    }
    text
}

/// Exports `run`, which takes an `i32` and returns one.
pub fn module(random: &mut Random) -> String {
    let turns: String = (0..=DEPTH + 1).map(|depth| format!("(local $turn{depth} i32)")).collect();
    let function = |index| {
        let body = expand(random, "(local.set $s R) (i32.add I I) (i32.add (call $weigh (local.get $s)))", 0, index);
        format!(
            "(elem declare func $f{index}) (func $f{index} (type $f) (param $x i32) (param $r (ref null $node)) (result i32)
            (local $y i32) (local $s (ref null $node)) {turns} {body})"
        )
    };
    let (functions, last): (String, _) = ((0..FUNCTIONS).map(function).collect(), FUNCTIONS - 1);
    format!(
        r#"{PRELUDE} {functions} (func (export "run") (param i32) (result i32)
            (block (try_table (catch $b 0) (return (call $f{last} (local.get 0) (global.get $g))))) (i32.const -1))"#
    )
}
