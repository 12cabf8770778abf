//! Where Wasm allows several results, a deterministic run has one, in every tier and on every processor.

use crate::support::{Guest, on_every_processor};

/// An expression of a type, in which `$a`, `$b` and `$c` are vectors with the same 64 bits in each half, and its low 64 bits.
struct Case {
    ty: &'static str,
    expression: String,
    operands: [u64; 3],
    expected: u64,
}

fn check(cases: &[Case]) {
    let functions = cases.iter().enumerate().map(|(index, Case { ty, expression, .. })| {
        let bits = match *ty {
            "f32" => "i32.reinterpret_f32 i64.extend_i32_u",
            "f64" => "i64.reinterpret_f64",
            _ => "i64x2.extract_lane 0",
        };
        let mut body = expression.clone();
        for (local, name) in ["$a", "$b", "$c"].into_iter().enumerate() {
            body = body.replace(name, &format!("(i64x2.splat (local.get {local}))"));
        }
        format!(r#"(func (export "{index}") (param i64 i64 i64) (result i64) {body} {bits})"#)
    });
    let source: String = functions.collect();
    on_every_processor(|_, config| {
        let mut guest = Guest::new(config.deterministic(true), &source);
        for (index, case) in cases.iter().enumerate() {
            let [a, b, c] = case.operands.map(u64::cast_signed);
            let found: i64 = guest.call(&index.to_string(), (a, b, c)).unwrap();
            assert_eq!(found.cast_unsigned(), case.expected, "{}", case.expression);
        }
    });
}

#[test]
fn arithmetic_makes_only_the_positive_canonical_nan() {
    // A negative NaN with a payload, as a double and as either single.
    const NAN: u64 = 0xfff4_0001_ffa0_0001;
    let unary = ["sqrt", "ceil", "floor", "trunc", "nearest"].map(|op| (op, &["$a"][..]));
    let binary = ["add", "sub", "mul", "div", "min", "max"].map(|op| (op, &["$a", "$b"][..]));
    let types = [("f32", "f32x4", 0x7fc0_0000, 0x7fc0_0000_7fc0_0000), ("f64", "f64x2", 0x7ff8 << 48, 0x7ff8 << 48)];
    let mut cases = Vec::new();
    let mut add = |ty, expression, expected| cases.push(Case { ty, expression, operands: [NAN, 0, 0], expected });
    for (scalar, shape, one, lanes) in types {
        for (op, vectors) in unary.into_iter().chain(binary) {
            let scalars: String = vectors.iter().map(|vector| format!("({shape}.extract_lane 0 {vector})")).collect();
            add(scalar, format!("({scalar}.{op} {scalars})"), one);
            add("v128", format!("({shape}.{op} {})", vectors.concat()), lanes);
        }
        add("v128", format!("({shape}.div $b $c)"), lanes);
        add("v128", format!("({shape}.relaxed_nmadd $a $b $c)"), lanes);
    }
    add("f32", "(f32.demote_f64 (f64x2.extract_lane 0 $a))".into(), 0x7fc0_0000);
    add("f64", "(f64.promote_f32 (f32x4.extract_lane 0 $a))".into(), 0x7ff8 << 48);
    add("v128", "(f32x4.demote_f64x2_zero $a)".into(), 0x7fc0_0000_7fc0_0000);
    add("v128", "(f64x2.promote_low_f32x4 $a)".into(), 0x7ff8 << 48);
    check(&cases);
}

#[test]
fn each_relaxed_operator_has_one_result() {
    const LOWEST_BYTES: u64 = 0x8080_8080_8080_8080;
    let (above_one, below_one) = ((1.0 + f64::EPSILON).to_bits(), (1.0 - f64::EPSILON).to_bits());
    let cases = [
        // The product is rounded, to 1.
        ("(f64x2.relaxed_madd $a $b $c)", [above_one, below_one, (-1.0_f64).to_bits()], 0),
        ("(f64x2.relaxed_min $a $b)", [0, 1 << 63, 0], 0),
        ("(f64x2.relaxed_max $a $b)", [above_one, f64::NAN.to_bits(), 0], above_one),
        ("(i32x4.relaxed_trunc_f32x4_s $a)", [0x7fc0_0000_7f80_0000, 0, 0], 0x7fff_ffff),
        ("(i8x16.relaxed_swizzle $a $b)", [0x42, 0x8070_2010_1010_1000, 0], 0x42),
        ("(i8x16.relaxed_laneselect $a $b $c)", [u64::MAX, 0, 0x8001], 0x8001),
        ("(i16x8.relaxed_q15mulr_s $a $a)", [0x8000, 0, 0], 0x7fff),
        ("(i16x8.relaxed_dot_i8x16_i7x16_s $a $a)", [LOWEST_BYTES, 0, 0], 0x7fff_7fff_7fff_7fff),
        ("(i32x4.relaxed_dot_i8x16_i7x16_add_s $a $a $b)", [LOWEST_BYTES, 1, 0], 0xfffe_0000_ffff),
    ];
    check(&cases.map(|(text, operands, expected)| Case { ty: "v128", expression: text.into(), operands, expected }));
}
