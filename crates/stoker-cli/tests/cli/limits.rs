//! The limits of a module and of a run: what is at one works, and what is just past it is refused.

use crate::support::{Folder, TRAPPED, in_every_tier};

/// Makes a module with so many of something.
type Shape = fn(usize) -> String;

fn subtypes(depth: usize) -> String {
    (0..depth).fold("(type (sub (struct)))".into(), |text, above| text + &format!("(type (sub {above} (struct)))"))
}

#[test]
fn each_limit_of_a_module_is_where_the_manual_says() {
    let limits: [(usize, Shape); 10] = [
        (50_000, |count| format!("(func (local {}))", "i32 ".repeat(count))),
        (1000, |count| format!("(func (param {}))", "i32 ".repeat(count))),
        (1000, |count| format!("(func (result {}) unreachable)", "i32 ".repeat(count))),
        (10_000, |count| format!("(type (struct (field {})))", "i8 ".repeat(count))),
        (10_000, |count| format!("(func try_table {} end)", "(catch_all 0)".repeat(count))),
        (100_000, |count| format!("(func {} unreachable)", "i32.const 0 ".repeat(count))),
        (100_000, |count| format!("(func (export \"{}\"))", "a".repeat(count))),
        (100_000, |count| "(data)".repeat(count)),
        (100, |count| "(memory 0)".repeat(count)),
        (63, subtypes),
    ];
    for (limit, module) in limits {
        Folder::with_app(module(limit)).stoker("validate app.wat").status(0);
        let ran = Folder::with_app(module(limit + 1)).stoker("validate app.wat");
        ran.refuses(&["app.wat: limit exceeded at offset 0x", &format!(" {limit}")]);
    }
}

#[test]
fn a_name_cannot_pass_for_a_limit() {
    let folder = Folder::with_app(r#"(func (export "too many locals") (export "too many locals"))"#);
    folder.stoker("validate app.wat").refuses(&["invalid module", "duplicate export"]);
}

#[test]
fn folded_text_may_nest_deeply() {
    let (open, close) = ("(block (result i32) ".repeat(50_000), ")".repeat(50_000));
    let folder = Folder::with_app(format!(r#"(func (export "f") (result i32) {open} (i32.const 7) {close})"#));
    folder.stoker("run --invoke f app.wat").status(0).prints("7\n");
}

#[test]
fn max_memory_bounds_all_memories_together() {
    let folder = Folder::with_app(
        r#"(memory 10) (memory 10) (func (export "grow") (param i32) (result i32) (memory.grow 1 (local.get 0)))"#,
    );
    folder.stoker("run --max-memory 2 --invoke grow app.wat 12").status(0).prints("10\n");
    folder.stoker("run --max-memory 2 --invoke grow app.wat 13").status(0).prints("-1\n");
    folder.stoker("run --max-memory 2M app.wat").status(2).says(&["a plain number of MiB"]);
    folder.stoker("run --max-memory 1 --invoke grow app.wat 0").refuses(&["app.wat: ", "limit"]);
}

#[test]
fn a_memory_or_a_table_cannot_begin_past_its_limit() {
    for item in ["(memory i64 1048577)", "(table 10000001 funcref)"] {
        Folder::with_app(format!(r#"{item} (func (export "_start"))"#)).stoker("run app.wat").refuses(&["app.wat: "]);
    }
}

#[test]
fn max_stack_sets_the_depth_of_recursion() {
    let folder = Folder::with_app(
        r#"(func $down (export "down") (param i32) (result i32)
            (if (result i32) (local.get 0)
                (then (i32.add (call $down (i32.sub (local.get 0) (i32.const 1))) (i32.const 1))) (else (i32.const 0))))"#,
    );
    in_every_tier(|tier| {
        let run = |flags, depth| folder.stoker(&format!("run --tier {tier} {flags} --invoke down app.wat {depth}"));
        run("", 80_000).status(0);
        run("--max-stack 1", 80_000).status(TRAPPED).says(&["stack"]);
        run("", 1_000_000).status(TRAPPED).says(&["stack"]);
        run("--max-stack 256", 1_000_000).status(0).prints("1000000\n");
    });
}
