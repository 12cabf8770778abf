//! The IR of small functions. `INSTA_UPDATE=always` rewrites the files in `snapshots`: read the diff.

mod common;

use std::sync::Arc;

use common::{Subject, compiler};
use insta::assert_snapshot;
use stoker_abi::Builtin;
use stoker_abi::probe::{Action, Point, Probes, When};
use stoker_module::Opcode;
use stoker_optimizer::{Advisor, Level, Tactics};
use stoker_profile::{Layout, MethodProfile, SiteKind};

const SUM: &str = r#"(module (memory 1)
  (func (param $p i32) (param $end i32) (result i64) (local $sum i64) (local $scratch i64)
    (loop $next
      (local.set $scratch (i64.load offset=16 (local.get $p)))
      (local.set $sum (i64.add (local.get $sum) (local.get $scratch)))
      (br_if $next (i32.ne (local.tee $p (i32.add (local.get $p) (i32.const 8))) (local.get $end))))
    (local.get $sum)))"#;

#[test]
fn a_loop_carries_only_what_is_live_and_changes() {
    assert_snapshot!(Subject::new(SUM).ir(Level::Optimized, None));
}

#[test]
fn probes_and_a_poll() {
    let mut subject = Subject::new(SUM);
    let (body, header, branch) = (subject.body(), subject.loops()[0], subject.offsets(Opcode::BrIf)[0]);
    let at = |offset, when| Point { offset, when };
    subject.probes = Probes::new(vec![
        (at(body.start, When::Before), Action::Call(Builtin::EnterContext, 0)),
        (at(subject.offsets(Opcode::I64Add)[0], When::Before), Action::AddOperand(0)),
        (at(branch, When::Taken), Action::Count(1)),
        (at(branch, When::NotTaken), Action::Count(2)),
        (at(header, When::BackEdge), Action::Charge(13)),
        (at(header, When::BackEdge), Action::CheckFuel),
        (at(body.end - 1, When::Leaving), Action::PassOperand(Builtin::Observe, 7)),
    ]);
    (subject.settings.metered, subject.settings.yieldpoints) = (true, true);
    assert_snapshot!(subject.ir(Level::Optimized, None));
}

#[test]
fn countdowns_and_a_transfer() {
    let mut subject = Subject::new(SUM);
    subject.settings.countdowns = true;
    assert_snapshot!(subject.ir(Level::Portable, None));
}

#[test]
fn an_entry_at_an_inner_loop_peels_the_outer() {
    let subject = Subject::new(
        r#"(module (global $g (mut i32) (i32.const 0))
          (func (param $n i32) (result f64) (local $i i32) (local $j i32)
            (global.set $g (i32.const 999))
            (f64.const 1.5)
            (loop $outer
              (local.set $j (local.get $n))
              (loop $inner (br_if $inner (local.tee $j (i32.sub (local.get $j) (i32.const 1)))))
              (br_if $outer (local.tee $i (i32.add (local.get $i) (i32.const 2)))))))"#,
    );
    assert_snapshot!(subject.ir(Level::Optimized, Some(subject.loops()[1])));
}

#[test]
fn a_jump_through_a_dispatch_loop_is_threaded() {
    let subject = Subject::new(
        r#"(module (global $g (mut i32) (i32.const 0))
          (func (local $label i32)
            (loop $dispatch
              (block $two (block $one (block $zero (br_table $zero $one $two (local.get $label)))
                (local.set $label (i32.const 2))
                (br $dispatch))
                (return))
              (local.set $label (i32.const 1))
              (br_if $dispatch (global.get $g)))))"#,
    );
    assert_snapshot!(subject.ir(Level::Optimized, None));
}

#[test]
fn an_indirect_tail_call_with_an_argument_in_the_buffer() {
    let subject = Subject::new(
        r#"(module (table 4 4 funcref) (type $six (func (param i32 i32 i32 i32 i32 i64)))
          (func (type $six)
            (return_call_indirect (type $six)
              (local.get 1) (local.get 1) (local.get 2) (local.get 3) (local.get 4) (local.get 5) (local.get 0))))"#,
    );
    assert_snapshot!(subject.ir(Level::Optimized, None));
}

#[test]
fn a_stored_value_outlasts_only_stores_beside_it() {
    let subject = Subject::new(
        r#"(module (memory 1)
          (func (param $p i32) (param $q i32) (result i32 i32 i32)
            (i32.store (local.get $p) (i32.const 10))
            (i32.store offset=4 (local.get $p) (i32.const 20))
            (i32.store16 offset=7 (local.get $p) (local.get $q))
            (i32.load (local.get $p))
            (i32.load offset=4 (local.get $p))
            (i32.store offset=100 (local.get $q) (i32.const 30))
            (i32.load (local.get $p))))"#,
    );
    assert_snapshot!(subject.ir(Level::Optimized, None));
}

#[test]
fn a_short_copy_in_a_64_bit_memory() {
    let subject = Subject::new(
        r#"(module (memory i64 1) (global $len i64 (i64.const 20))
          (func (param i64 i64) (memory.copy (local.get 0) (local.get 1) (global.get $len))))"#,
    );
    assert_snapshot!(subject.ir(Level::Optimized, None));
}

struct Profiled(Tactics, MethodProfile);

impl Advisor for Profiled {
    fn tactics(&self) -> Tactics {
        self.0
    }

    fn profile(&mut self, _: u32) -> Option<Arc<MethodProfile>> {
        Some(Arc::new(self.1.clone()))
    }
}

/// The IR of a function that was entered once, and has a profile for its one site.
fn guided(subject: &Subject, tactics: Tactics, (opcode, kind): (Opcode, SiteKind), counts: &[u32]) -> String {
    let mut layout = Layout::new();
    layout.add(subject.offsets(opcode)[0], kind).unwrap();
    let profile = MethodProfile::from_counts(layout, [1].iter().chain(counts).copied());
    compiler().ir(subject.job(), Level::Optimized, None, &mut Profiled(tactics, profile)).unwrap()
}

#[test]
fn a_guarded_call_is_inlined_and_its_general_path_is_cold() {
    let subject = Subject::new(
        r#"(module (table 1 funcref) (func (param i32) (result i32) (i32.eqz (local.get 0)))
            (func (param i32) (result i32) (call_indirect (param i32) (result i32) (i32.const 7) (local.get 0))))"#,
    );
    let tactics = Tactics { layout: true, guards: true, inline_size: 100, ..Tactics::default() };
    assert_snapshot!(guided(&subject, tactics, (Opcode::CallIndirect, SiteKind::Targets), &[0, 50]));
}

#[test]
fn only_a_seldom_taken_side_is_cold() {
    let branch = |hint| {
        format!(
            "(module (memory 1) (func (param i32) (local.get 0) {hint} if (i32.store (local.get 0) (local.get 0)) end))"
        )
    };
    let is_cold = |text: &str, layout, counts: [u32; 2]| {
        let tactics = Tactics { layout, ..Tactics::default() };
        guided(&Subject::new(text), tactics, (Opcode::If, SiteKind::Branch), &counts).contains("cold")
    };
    assert!(is_cold(&branch(""), true, [1, 99]));
    assert!(!is_cold(&branch(""), true, [30, 70]) && !is_cold(&branch(""), true, [99, 1]));
    assert!(!is_cold(&branch(""), false, [1, 99]));
    // A hint serves until there is a profile.
    let hinted = branch(r#"(@metadata.code.branch_hint "\00")"#);
    assert!(is_cold(&hinted, true, [0, 0]) && !is_cold(&hinted, true, [99, 1]));
}
