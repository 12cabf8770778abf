//! The code that is linked into an instrumented module. It is `wasi.wat` or `js.wat`, with the parts in braces filled in.

use std::fmt::Write;

use super::counts::{CHECKSUM_BASIS, CHECKSUM_PRIME, EXITED, TRAILER, UNFINISHED, UNKNOWN_ENDING};
use super::{Host, Storage};

/// The custom section by which the [script] knows an instrumented module.
pub(super) const SECTION: &str = "stoker.counts";

/// How many bytes of the program's memory are borrowed, and so how much is written at a time.
const BORROWED: usize = 4096;
pub(super) const MAX_NAME: usize = 1024;
/// How many ways a function that looks for a global branches.
const FAN_OUT_BITS: u32 = 8;

pub(super) struct Runtime {
    pub bytes: Vec<u8>,
    pub storage: Storage,
    /// The contents of [`SECTION`], if the module has it: its line's header and its first pair's slot, on a line each.
    pub description: Option<String>,
}

impl Runtime {
    /// `first_pair` is the first slot that no probe has.
    pub fn new(host: Host, storage: Storage, first_pair: u32, possible_targets: u64, header: &str, name: &str) -> Self {
        // Few of the pairs that are possible occur. A global costs bytes of the module, and an untouched page nothing.
        let most =
            if storage == Storage::Globals { u64::from(first_pair / 8).clamp(1 << 12, 1 << 14) } else { 1 << 18 };
        let pairs = (2 * possible_targets).clamp(4, most).next_power_of_two() as u32;
        let slots = first_pair + 2 * pairs;

        let words = || (0..BORROWED / 8).map(|word| (word + 1, format!("$program (i32.const {})", 8 * word)));
        let parts: [(&str, String); _] = [
            ("counting", include_str!("counting.wat").into()),
            ("first_pair", first_pair.to_string()),
            ("pair_mask", (pairs - 1).to_string()),
            ("max_pairs", (pairs / 4 * 3).to_string()),
            ("slots", slots.to_string()),
            ("unknown_ending", UNKNOWN_ENDING.to_string()),
            ("unfinished", UNFINISHED.to_string()),
            ("exited", EXITED.to_string()),
            ("checksum_basis", CHECKSUM_BASIS.to_string()),
            ("checksum_prime", CHECKSUM_PRIME.to_string()),
            ("put_complaint", put_complaint(name)),
            ("name_length", name.len().to_string()),
            ("put_name", put(name)),
            ("put_header", put(header)),
            ("put_trailer", put(&format!("{TRAILER}\n"))),
            ("borrowed", BORROWED.to_string()),
            ("borrowed_locals", "(local i64)".repeat(BORROWED / 8)),
            ("borrow", words().map(|(local, at)| format!("(local.set {local} (i64.load {at}))")).collect()),
            ("give_back", words().map(|(local, at)| format!("(i64.store {at} (local.get {local}))")).collect()),
            ("storage", if storage == Storage::Globals { in_globals(slots) } else { in_memory(slots) }),
        ];
        let fill = |text: String, (name, part): &(&str, String)| text.replace(&format!("{{{name}}}"), part);
        let (template, description) = match host {
            Host::Wasi => (include_str!("wasi.wat"), None),
            Host::JavaScript => (include_str!("js.wat"), Some(format!("{header}\n{first_pair}"))),
        };
        let text = parts.iter().fold(template.into(), fill);
        Self { bytes: wat::parse_str(text).expect("the runtime is well formed"), storage, description }
    }
}

/// The script that saves, under a name, the counts of a module whose host is [JavaScript](Host::JavaScript).
pub(super) fn script(module_hash: &[u8], name: &str) -> String {
    // Each of these escapes means the same in JavaScript.
    let name = name.escape_default().to_string();
    include_str!("script.js").replacen("{module}", &hex::encode(module_hash), 1).replacen("{profile}", &name, 1)
}

/// The code that writes some text.
fn put(text: &str) -> String {
    text.bytes().map(|byte| format!("(call $put (i32.const {byte}))")).collect()
}

/// The code that says why the file cannot be written, by the number in `$error`.
fn put_complaint(name: &str) -> String {
    let reasons = [
        (19, "the disk quota is used up"),
        (20, "what has that name cannot be removed"),
        (22, "the file is too large"),
        (44, "there is no such folder"),
        (51, "the disk is full"),
    ];
    let mut code = put(&format!("error: cannot save the counts in {name:?}: ")) + "block ";
    for (number, reason) in reasons {
        code += &format!("(if (i32.eq (local.get $error) (i32.const {number})) (then {} (br 1)))", put(reason));
    }
    code + &put("WASI's error, in hexadecimal, is") + "(call $put_number (i64.extend_i32_u (local.get $error))) end"
}

const ADD: &str = "(param $slot i32) (param $amount i64) (result i64)";

fn in_memory(slots: u32) -> String {
    let pages = slots.div_ceil(8192);
    format!(
        "(memory $slots {pages} {pages})
         (func $add {ADD}
           (local.tee $slot (i32.shl (local.get $slot) (i32.const 3)))
           (i64.store $slots (local.tee $amount (i64.add (i64.load $slots (local.get $slot)) (local.get $amount))))
           (local.get $amount))"
    )
}

/// No instruction picks a global by a number that is computed, so a tree of `br_table`s does.
fn in_globals(slots: u32) -> String {
    let mut text = "(global (mut i64) (i64.const 0))".repeat(slots as usize);
    write_tree(&mut text, "$add", 0, slots, (slots - 1).ilog2() / FAN_OUT_BITS * FAN_OUT_BITS)
        .expect("a string takes any text");
    text
}

/// Writes the function for the slots from `first`, which branches on their bits from `shift` up, and those below it.
fn write_tree(text: &mut String, name: &str, first: u32, slots: u32, shift: u32) -> std::fmt::Result {
    let arms: Vec<u32> = (first..slots).step_by(1 << shift).take(1 << FAN_OUT_BITS).collect();
    let child = |first: u32| format!("$add_{shift}_{first}");
    write!(text, "(func {name} {ADD} {}", "block ".repeat(arms.len()))?;
    write!(text, "(i32.shr_u (i32.sub (local.get $slot) (i32.const {first})) (i32.const {shift})) br_table")?;
    (0..arms.len()).try_for_each(|depth| write!(text, " {depth}"))?;
    for &slot in &arms {
        match shift {
            0 => write!(
                text,
                " end (global.set {slot} (i64.add (global.get {slot}) (local.get $amount))) (return (global.get {slot}))"
            ),
            _ => write!(text, " end (return (call {} (local.get $slot) (local.get $amount)))", child(slot)),
        }?;
    }
    text.push_str(")\n");
    let mut children = arms.iter().filter(|_| shift != 0);
    children.try_for_each(|&first| write_tree(text, &child(first), first, slots, shift - FAN_OUT_BITS))
}
