//! Random programs that stay busy.
//!
//! Most of a `wasm-smith` module is never reached, and few of its loops repeat. These run every loop several times with
//! more values live than there are registers, which is what tests register allocation and loop transfer.

use super::Random;

const TYPES: [&str; 5] = ["i32", "i64", "f32", "f64", "v128"];
const FUNCTIONS: usize = 4;
const ARITHMETIC: [&str; 11] = ["add", "sub", "mul", "and", "or", "xor", "shl", "shr_s", "shr_u", "rotl", "rotr"];
const DIVISIONS: [&str; 4] = ["div_s", "div_u", "rem_s", "rem_u"];
const COMPARISONS: [&str; 10] = ["eq", "ne", "lt_s", "lt_u", "gt_s", "gt_u", "le_s", "le_u", "ge_s", "ge_u"];
const VECTOR: [&str; 8] =
    ["i8x16.add", "i16x8.sub", "i32x4.mul", "i64x2.mul", "v128.xor", "v128.andnot", "i8x16.swizzle", "i32x4.min_u"];

type Type = &'static str;

struct Signature {
    params: Vec<Type>,
    results: Vec<Type>,
}

struct Writer<'a> {
    random: &'a mut Random,
    signatures: &'a [Signature],
    /// The type of an address.
    address_type: Type,
    /// The function being written. It calls only those before it.
    function: usize,
    locals: Vec<Type>,
    /// For each enclosing statement that a branch may leave, the number in its label.
    exits: Vec<usize>,
    labels: usize,
}

pub fn module(random: &mut Random) -> String {
    let mut list = |most| (0..random.below(most)).map(|_| random.pick(&TYPES)).collect::<Vec<_>>();
    let mut signatures: Vec<_> = (0..FUNCTIONS).map(|_| Signature { params: list(24), results: list(10) }).collect();
    // A tail call needs a callee with the same results.
    signatures[2].results = signatures[0].results.clone();

    let mut text = String::from(r#"(import "host" "mix" (func $mix (param i64 i32) (result i64)))"#);
    // A module's first memory is reached in a way of its own.
    let (other, address_type) = (random.pick(&["", "", "(memory 0)"]), random.pick(&["i32", "i32", "i64"]));
    text +=
        &format!(r#"{other} (memory $m (export "memory") {address_type} 1 1) (table funcref (elem $f0 $f1 $f2 $f3))"#);
    for ty in TYPES {
        let zero = if ty == "v128" { "i64x2 0 0" } else { "0" };
        text += &format!(r#"(global ${ty} (export "{ty}") (mut {ty}) ({ty}.const {zero}))"#);
    }
    for function in 0..FUNCTIONS {
        let locals = signatures[function].params.clone();
        text +=
            &Writer { random, signatures: &signatures, address_type, function, locals, exits: Vec::new(), labels: 0 }
                .function();
    }
    text
}

impl Writer<'_> {
    fn function(mut self) -> String {
        let (address, index, Signature { params, results }) =
            (self.address_type, self.function, &self.signatures[self.function]);
        let extra: Vec<Type> = (0..self.random.below(30)).map(|_| self.random.pick(&TYPES)).chain(TYPES).collect();
        self.locals.extend(&extra);
        let body = self.statements(3);
        // Every local that can be compared exactly is left where it can be seen.
        let kept = self.locals.iter().enumerate().filter(|local| !local.1.starts_with('f'));
        let store = |(local, ty)| {
            format!("({ty}.store $m ({address}.const {}) (local.get {local}))", 1024 * index + 16 * local)
        };
        let stores: String = kept.map(store).collect();
        let ending = match index {
            2 => format!("(return_call $f0 {})", self.values(&self.signatures[0].params, 1)),
            _ => self.values(results, 1),
        };
        let counters: String = (0..self.labels).map(|label| format!("(local $n{label} i32)")).collect();
        let [params, results, extra] = [params, results, &extra].map(|types| types.join(" "));
        format!(
            r#"(type $t{index} (func (param {params}) (result {results})))
            (func $f{index} (export "f{index}") (type $t{index}) (local {extra}) {counters} {body} {stores} {ending})"#
        )
    }

    fn local(&mut self, ty: Type) -> usize {
        let candidates: Vec<usize> = (0..self.locals.len()).filter(|&local| self.locals[local] == ty).collect();
        self.random.pick(&candidates)
    }

    fn assignments(&mut self, types: &[Type]) -> String {
        types.iter().rev().map(|ty| format!("(local.set {})", self.local(ty))).collect()
    }

    fn statements(&mut self, depth: u32) -> String {
        (0..2 + self.random.below(3)).map(|_| self.statement(depth) + "\n").collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        let ty = self.random.pick(&TYPES);
        match self.random.below(if depth == 0 { 7 } else { 12 }) {
            0 => format!("(global.set ${ty} {})", self.value(ty, 2)),
            1 if !ty.starts_with('f') => format!("({ty}.store $m offset=8 {} {})", self.address(), self.value(ty, 2)),
            2 if !self.exits.is_empty() => format!("(br_if $x{} {})", self.random.pick(&self.exits), self.condition(1)),
            3 if self.function > 0 && self.exits.len() < 2 => self.call(),
            4 if self.random.below(3) == 0 => {
                let (to, from) = (self.address(), self.address());
                format!("(memory.copy $m $m {to} {from} ({}.const {}))", self.address_type, self.random.below(70))
            }
            7 => {
                let (condition, then) = (self.condition(2), self.statements(depth - 1));
                format!("(if {condition} (then {then}) (else {}))", self.statement(depth - 1))
            }
            8 => self.switch(depth - 1),
            9.. => self.repetition(depth - 1),
            _ => format!("(local.set {} {})", self.local(ty), self.value(ty, 3)),
        }
    }

    fn call(&mut self) -> String {
        let callee = self.random.below(self.function);
        let Signature { params, results } = &self.signatures[callee];
        let (arguments, assignments) = (self.values(params, 0), self.assignments(results));
        match self.random.below(2) {
            0 => format!("(call $f{callee} {arguments}) {assignments}"),
            _ => format!("(call_indirect (type $t{callee}) {arguments} (i32.const {callee})) {assignments}"),
        }
    }

    fn switch(&mut self, depth: u32) -> String {
        let targets: String = (0..5).map(|_| format!("{} ", self.random.below(3))).collect();
        let index = self.value("i32", 1);
        let (first, second) = (self.statement(depth), self.statement(depth));
        format!("(block (block (block (br_table {targets} (i32.and {index} (i32.const 7)))) {first}) {second})")
    }

    /// A counted loop that has parameters, and operands waiting below it.
    fn repetition(&mut self, depth: u32) -> String {
        let label = self.labels;
        self.labels += 1;
        let mut list = || (0..self.random.below(3)).map(|_| self.random.pick(&TYPES)).collect::<Vec<_>>();
        let (waiting, carried) = (list(), list());
        let (below, first) = (self.values(&waiting, 1), self.values(&carried, 1));
        self.exits.push(label);
        let (take, body, next) = (self.assignments(&carried), self.statements(depth), self.values(&carried, 1));
        self.exits.pop();
        let (types, passes) = (carried.join(" "), 1 + self.random.below(7));
        let (keep, keep_below) = (self.assignments(&carried), self.assignments(&waiting));
        format!(
            "(local.set $n{label} (i32.const {passes})) {below}
            (block $x{label} {first}
                (loop (param {types}) (result {types}) {take} {body} {next}
                    (br_if 0 (local.tee $n{label} (i32.sub (local.get $n{label}) (i32.const 1)))))
                {keep})
            {keep_below}"
        )
    }

    /// Nearly always in bounds.
    fn address(&mut self) -> String {
        let mask = if self.random.below(100) == 0 { 0x1_00ff } else { 0xff };
        let ty = self.address_type;
        format!("({ty}.and {} ({ty}.const {mask}))", self.value(ty, 1))
    }

    fn condition(&mut self, depth: u32) -> String {
        let ty = self.random.pick(&TYPES[..4]);
        let float = ["eq", "ne", "lt", "gt", "le", "ge"];
        let comparison = self.random.pick(if ty.starts_with('f') { &float[..] } else { &COMPARISONS });
        format!("({ty}.{comparison} {})", self.values(&[ty, ty], depth))
    }

    fn values(&mut self, types: &[Type], depth: u32) -> String {
        types.iter().map(|ty| self.value(ty, depth)).collect()
    }

    fn value(&mut self, ty: Type, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        match self.random.below(14) {
            0 | 1 => self.leaf(ty),
            2 => format!("(local.tee {} {})", self.local(ty), self.value(ty, depth)),
            3 => format!("(select {} {})", self.values(&[ty, ty], depth), self.condition(depth)),
            4 => {
                let (condition, then) = (self.condition(depth), self.value(ty, depth));
                format!("(if (result {ty}) {condition} (then {then}) (else {}))", self.value(ty, depth))
            }
            5 => {
                let (early, condition) = (self.value(ty, depth), self.condition(0));
                format!("(block (result {ty}) (drop (br_if 0 {early} {condition})) {})", self.value(ty, depth))
            }
            6 if !ty.starts_with('f') => format!("({ty}.load $m offset=3 {})", self.address()),
            7 | 8 => self.conversion(ty, depth),
            _ => self.arithmetic(ty, depth),
        }
    }

    fn leaf(&mut self, ty: Type) -> String {
        match (self.random.below(8), ty) {
            (0, _) => format!("(global.get ${ty})"),
            (1 | 2, "v128") => format!("(v128.const i64x2 {} {})", self.random.bits(), self.random.next()),
            (1 | 2, "i64") => format!("(i64.const {})", self.random.bits()),
            (1 | 2, _) => format!("({ty}.const {})", self.random.bits() as i32),
            _ => format!("(local.get {})", self.local(ty)),
        }
    }

    fn arithmetic(&mut self, ty: Type, depth: u32) -> String {
        let (left, right) = (self.value(ty, depth), self.value(ty, depth));
        match ty {
            "v128" => format!("({} {left} {right})", self.random.pick(&VECTOR)),
            // This keeps numbers finite, so that none becomes a NaN, whose bits would be the engine's choice.
            "f32" | "f64" => {
                let operation = self.random.pick(&["add", "sub", "mul", "min", "max", "copysign"]);
                format!("({ty}.max ({ty}.min ({ty}.{operation} {left} {right}) ({ty}.const 1e18)) ({ty}.const -1e18))")
            }
            _ if self.random.below(8) == 0 => {
                let (division, guard) = (self.random.pick(&DIVISIONS), u8::from(self.random.below(30) != 0));
                format!("({ty}.{division} {left} ({ty}.or {right} ({ty}.const {guard})))")
            }
            _ => format!("({ty}.{} {left} {right})", self.random.pick(&ARITHMETIC)),
        }
    }

    fn conversion(&mut self, ty: Type, depth: u32) -> String {
        let choices: &[(&str, &[Type])] = match ty {
            "i32" if self.random.below(3) == 0 => return self.condition(depth),
            "i32" => &[
                ("i32.wrap_i64", &["i64"]),
                ("i32.eqz", &["i32"]),
                ("i32.extend8_s", &["i32"]),
                ("i32.trunc_sat_f32_u", &["f32"]),
                ("i8x16.bitmask", &["v128"]),
            ],
            "i64" => &[
                ("i64.extend_i32_u", &["i32"]),
                ("i64.extend_i32_s", &["i32"]),
                ("i64.reinterpret_f64", &["f64"]),
                ("i64x2.extract_lane 1", &["v128"]),
                ("call $mix", &["i64", "i32"]),
            ],
            "f32" => &[("f32.convert_i32_u", &["i32"]), ("f32.demote_f64", &["f64"]), ("f32.nearest", &["f32"])],
            "f64" => &[("f64.convert_i64_u", &["i64"]), ("f64.promote_f32", &["f32"]), ("f64.floor", &["f64"])],
            _ => &[
                ("i32x4.splat", &["i32"]),
                ("f64x2.replace_lane 1", &["v128", "f64"]),
                ("i8x16.shl", &["v128", "i32"]),
            ],
        };
        let (instruction, operands) = self.random.pick(choices);
        format!("({instruction} {})", self.values(operands, depth))
    }
}
