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
const UPDATES: [&str; 7] = ["add", "sub", "and", "or", "xor", "xchg", "cmpxchg"];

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
    /// Whether to use atomics, which Wasmi lacks, or else wide arithmetic, which V8 does.
    has_atomics: bool,
    is_shared: bool,
    /// The function being written. It calls only those before it.
    function: usize,
    locals: Vec<Type>,
    /// For each enclosing statement that a branch may leave, the number in its label.
    exits: Vec<usize>,
    labels: usize,
}

/// With atomics, the one function that it exports is `run`, which takes an `i32` and returns one.
pub fn module(random: &mut Random, has_atomics: bool) -> String {
    let mut list = |most| (0..random.below(most)).map(|_| random.pick(&TYPES)).collect::<Vec<_>>();
    let mut signatures: Vec<_> = (0..FUNCTIONS).map(|_| Signature { params: list(24), results: list(10) }).collect();
    // A tail call needs a callee with the same results.
    signatures[2].results = signatures[0].results.clone();

    let mut text = String::from(r#"(import "host" "mix" (func $mix (param i64 i32) (result i64)))"#);
    let address_type = random.pick(&["i32", "i32", "i64"]);
    let is_shared = has_atomics && random.below(3) != 0;
    let shared = if is_shared { "shared" } else { "" };
    let memory = |import: &str| format!(r#"(memory $m (export "memory") {import} {address_type} 1 1 {shared})"#);
    // A module's first memory is reached in a way of its own, and in another if it is imported or shared.
    text += &match random.below(5) {
        0 | 1 => memory(""),
        2 => format!("(memory 0) {}", memory("")),
        _ => memory(&format!(r#"(import "host" "memory {address_type} {shared}")"#)) + "(memory 0)",
    };
    text += "(table funcref (elem $f0 $f1 $f2 $f3))";
    for ty in TYPES {
        let zero = if ty == "v128" { "i64x2 0 0" } else { "0" };
        text += &format!(r#"(global ${ty} (export "{ty}") (mut {ty}) ({ty}.const {zero}))"#);
    }
    for function in 0..FUNCTIONS + usize::from(has_atomics) {
        let (signatures, exits) = (&signatures[..], Vec::new());
        let locals = signatures.get(function).map_or(TYPES.into(), |signature| signature.params.clone());
        let writer =
            Writer { random, signatures, address_type, has_atomics, is_shared, function, locals, exits, labels: 0 };
        text += &if function < FUNCTIONS { writer.function() } else { writer.run() };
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
        let export = if self.has_atomics { String::new() } else { format!(r#"(export "f{index}")"#) };
        format!(
            r#"(type $t{index} (func (param {params}) (result {results})))
            (func $f{index} {export} (type $t{index}) (local {extra}) {counters} {body} {stores} {ending})"#
        )
    }

    /// Calls the others, and yields a hash of all that they may have written.
    fn run(mut self) -> String {
        let (calls, address): (String, _) = ((0..6).map(|_| self.call()).collect(), self.address_type);
        format!(
            r#"(func (export "run") (param i32) (result i32) (local i64 f32 f64 v128) (local $at {address}) {calls}
            (loop (local.set 0 (i32.add (i32.load $m (local.get $at)) (i32.mul (local.get 0) (i32.const 31))))
                (br_if 0 ({address}.lt_u (local.tee $at ({address}.add (local.get $at) ({address}.const 4))) ({address}.const 4096))))
            (local.get 0))"#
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
            5 if self.has_atomics => self.atomic_statement(),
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

    /// The part of an atomic instruction's name that gives its width, and its immediates and address. That is nearly always
    /// aligned, though the offset alone need not be.
    fn atomic_access(&mut self, ty: Type) -> (&'static str, String) {
        let widths = [("8", 1), ("16", 2), ("", if ty == "i32" { 4 } else { 8 }), ("32", 4)];
        let (width, bytes) = self.random.pick(&widths[..if ty == "i32" { 3 } else { 4 }]);
        (width, self.aligned_address(bytes))
    }

    fn aligned_address(&mut self, bytes: i32) -> String {
        let (ty, offset) = (self.address_type, self.random.below(12));
        let mask = if self.random.below(300) == 0 { -1 } else { -bytes };
        let aligned = format!("({ty}.and {} ({ty}.const {mask}))", self.address());
        format!("$m offset={offset} ({ty}.add {aligned} ({ty}.const {}))", 16 - offset)
    }

    fn atomic_statement(&mut self) -> String {
        let ty = self.random.pick(&TYPES[..2]);
        match self.random.below(6) {
            0 => "(atomic.fence)".into(),
            1 => format!("(drop {})", self.atomic_value(ty, 1)),
            _ => {
                let (width, address) = self.atomic_access(ty);
                format!("({ty}.atomic.store{width} {address} {})", self.value(ty, 2))
            }
        }
    }

    fn atomic_value(&mut self, ty: Type, depth: u32) -> String {
        if ty == "i32" && self.random.below(8) == 0 {
            let (address, operand) = (self.aligned_address(8), self.value("i32", depth));
            return match self.random.below(if self.is_shared { 3 } else { 1 }) {
                0 => format!("(memory.atomic.notify {address} {operand})"),
                1 => format!("(memory.atomic.wait32 {address} {operand} (i64.const 0))"),
                _ => format!("(memory.atomic.wait64 {address} (i64.extend_i32_u {operand}) (i64.const 0))"),
            };
        }
        let (width, address) = self.atomic_access(ty);
        let sign = if width.is_empty() { "" } else { "_u" };
        if self.random.below(4) == 0 {
            return format!("({ty}.atomic.load{width}{sign} {address})");
        }
        let update = self.random.pick(&UPDATES);
        let operands = self.values(&[ty; 2][..1 + usize::from(update == "cmpxchg")], depth);
        format!("({ty}.atomic.rmw{width}.{update}{sign} {address} {operands})")
    }

    /// Either half of a result of 128 bits, or both together.
    fn wide_value(&mut self, depth: u32) -> String {
        let (operation, operands) =
            self.random.pick(&[("add128", 4), ("sub128", 4), ("mul_wide_s", 2), ("mul_wide_u", 2)]);
        let mut operand = |place: usize| match self.random.below(3) {
            0 if place % 2 == 1 => "(i64.const 0)".into(),
            _ => self.value("i64", depth.min(1)),
        };
        let operands: String = (0..operands).map(&mut operand).collect();
        let keep = format!("local.set {0} drop local.get {0}", self.local("i64"));
        format!("(block (result i64) (i64.{operation} {operands}) {})", self.random.pick(&["drop", "i64.sub", &keep]))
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
            9 | 10 if self.has_atomics && ty.starts_with('i') => self.atomic_value(ty, depth),
            9 if ty == "i64" => self.wide_value(depth),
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
