//! Small random expressions over every numeric, vector and memory instruction.
//!
//! A compiler picks its code by whether an operand is a constant, a local, a load or another instruction's result, and by
//! whether a branch follows. These try each instruction in many such settings.

use std::sync::LazyLock;

use stoker_module::Opcode;

use super::Random;

const TYPES: [&str; 5] = ["i32", "i64", "f32", "f64", "v128"];
/// Each function has three parameters of each type.
const COPIES: usize = 3;

struct Instruction {
    name: String,
    /// For an instruction that names lanes: how many it names, and how many there are.
    lanes: (usize, usize),
    operands: Vec<&'static str>,
    /// Empty for a store.
    result: &'static str,
}

static INSTRUCTIONS: LazyLock<Vec<Instruction>> = LazyLock::new(|| {
    let is_numeric = |name: &String| name.find('.').is_some_and(|dot| name[..dot].contains(char::is_numeric));
    Opcode::ALL.iter().map(|opcode| opcode.mnemonic()).filter(is_numeric).filter_map(Instruction::new).collect()
});

impl Instruction {
    /// Finds an instruction's type by asking a validator. There is none if it is not in WebAssembly 2.0, or is a constant.
    fn new(name: String) -> Option<Self> {
        let number = |text: &str| text.trim_matches(|c: char| !c.is_numeric()).parse::<usize>().ok();
        let (shape, operation) = name.split_once('.')?;
        let lanes = match shape.split_once('x') {
            _ if operation == "shuffle" => (16, 32),
            Some((_, lanes)) if operation.contains("_lane") => (1, number(lanes)?),
            None if operation.contains("_lane") => (1, 128 / number(operation)?),
            _ => (0, 1),
        };
        let text = format!("{name} {}", "0 ".repeat(lanes.0));
        let is_valid = |operands: &[&str], result: &str, prefix: &str| {
            let gets: String = (0..operands.len()).map(|local| format!("local.get {local} ")).collect();
            let source =
                format!("(memory 1) (func (param {}) (result {result}) {prefix} {gets} {text})", operands.join(" "));
            let mut validator = wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::WASM2);
            wat::parse_str(source).is_ok_and(|wasm| validator.validate_all(&wasm).is_ok())
        };
        // After `unreachable`, the operands may be anything.
        let result = [""].into_iter().chain(TYPES).find(|result| is_valid(&[], result, "unreachable"))?;
        let pairs = TYPES.into_iter().flat_map(|first| TYPES.map(|second| vec![first, second]));
        let mut candidates = TYPES.map(|only| vec![only]).into_iter().chain(pairs).chain([vec!["v128"; 3]]);
        let operands = candidates.find(|operands| is_valid(operands, result, ""))?;
        Some(Self { name, lanes, operands, result })
    }
}

pub fn instruction_count() -> usize {
    INSTRUCTIONS.len()
}

/// A function for every `stride`th instruction, starting from `first`.
pub fn module(random: &mut Random, first: usize, stride: usize) -> String {
    let data: String = (0..40).flat_map(|_| random.bits().to_le_bytes()).map(|byte| format!("\\{byte:02x}")).collect();
    let params = TYPES.map(|ty| format!("{ty} ").repeat(COPIES)).concat();
    let mut text = format!(r#"(memory (export "memory") 1) (data (i32.const 0) "{data}")"#);
    for instruction in INSTRUCTIONS.iter().skip(first).step_by(stride) {
        for depth in 0..3 {
            let (name, result) = (&instruction.name, instruction.result);
            let mut body = apply(random, instruction, depth);
            if result == "i32" {
                body = consume(random, body);
            }
            text += &format!(
                r#"(func (export "{name} {depth}") (param {params}) (result {result}) (local {params}) {body})"#
            );
        }
    }
    text
}

/// Sometimes uses a value as a condition.
fn consume(random: &mut Random, value: String) -> String {
    match random.below(8) {
        0 => format!("(if (result i32) {value} (then (local.get 0)) (else (local.get 1)))"),
        1 => format!("(drop (br_if 0 (local.get 0) (i32.eqz {value}))) (local.get 1)"),
        2 => format!("(select {} {} {value})", operand(random, "i32", 0), operand(random, "i32", 0)),
        _ => value,
    }
}

fn apply(random: &mut Random, instruction: &Instruction, depth: u32) -> String {
    let Instruction { name, lanes, operands, result } = instruction;
    let mut operands: Vec<String> = operands.iter().map(|ty| operand(random, ty, depth)).collect();
    let mut text = format!("({name} ");
    if name.contains("load") || name.contains("store") {
        text += &format!("offset={} ", random.pick(&[0, 0, 1, 8, 130]));
        operands[0] = match random.below(3) {
            0 => format!("(i32.const {})", random.below(128)),
            _ => format!("(i32.and {} (i32.const 127))", operands[0]),
        };
    }
    text.extend((0..lanes.0).map(|_| format!("{} ", random.below(lanes.1))));
    text += &(operands.concat() + ")");

    // The bits of a NaN that arithmetic makes are the engine's choice, so it is replaced.
    let chooses =
        ["add", "sub", "mul", "div", "sqrt", "min", "max", "ceil", "floor", "trunc", "nearest", "promote", "demote"];
    let (shape, operation) = name.split_once('.').unwrap();
    if !(shape.starts_with('f') && chooses.iter().any(|word| operation.starts_with(word))) {
        return text;
    }
    let spare = local(result) + TYPES.len() * COPIES;
    let (value, is_number) =
        (format!("(local.tee {spare} {text})"), format!("({shape}.eq (local.get {spare}) (local.get {spare}))"));
    match *result {
        "v128" => format!("(v128.bitselect {value} (v128.const i64x2 -1 -1) {is_number})"),
        _ => format!("(select {value} ({result}.const nan) {is_number})"),
    }
}

fn local(ty: &str) -> usize {
    COPIES * TYPES.iter().position(|known| *known == ty).unwrap()
}

fn operand(random: &mut Random, ty: &str, depth: u32) -> String {
    let local = local(ty) + random.below(COPIES);
    match (random.below(if depth == 0 { 6 } else { 14 }), ty) {
        (0 | 1, "i32") => format!("(i32.const {})", random.bits() as i32),
        (0 | 1, "i64") => format!("(i64.const {})", random.bits()),
        (0 | 1, "v128") => format!("(v128.const i64x2 {} {})", random.bits(), random.vector() as u64),
        (0 | 1, _) => format!("({ty}.const {})", random.float().to_string().to_lowercase()),
        (2, _) => format!("({ty}.load (i32.const {}))", 4 * random.below(64)),
        (3..6, _) => format!("(local.get {local})"),
        (6, _) => format!("(local.tee {local} {})", operand(random, ty, depth - 1)),
        _ => {
            let candidates: Vec<_> = INSTRUCTIONS.iter().filter(|instruction| instruction.result == ty).collect();
            let instruction = random.pick(&candidates);
            apply(random, instruction, depth - 1)
        }
    }
}
