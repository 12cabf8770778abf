//! The sites and relocations that come with the code.

mod common;

use common::{Subject, compiler};
use stoker_abi::probe::{Action, Point, Probes, When};
use stoker_abi::{Builtin, CompiledFunction, Countdown, Routine, Target, Trap};
use stoker_module::Opcode;
use stoker_optimizer::{Level, Tactics};

const LEVELS: [Level; 2] = [Level::Portable, Level::Optimized];

/// Each site's position and trap, in order of position.
fn sites(compiled: &CompiledFunction) -> Vec<(u32, Option<Trap>)> {
    assert!(compiled.sites.is_sorted_by(|a, b| a.code < b.code));
    let mut sites: Vec<_> = compiled.sites.iter().map(|site| (site.position, site.trap)).collect();
    sites.sort_by_key(|site| site.0);
    sites
}

fn targets(compiled: &CompiledFunction) -> Vec<Target> {
    compiled.relocations.iter().map(|relocation| relocation.target).collect()
}

fn builtin(builtin: Builtin) -> Target {
    Target::Code(Routine::Builtin(builtin))
}

#[test]
fn a_call_has_a_site_at_its_last_byte_and_a_stack_check_before_it() {
    let subject = Subject::new("(module (func) (func (call 0)))");
    for level in LEVELS {
        let compiled = subject.compile(level);
        let call = subject.offsets(Opcode::Call)[0];
        assert_eq!(sites(&compiled), [(subject.body().start, None), (call, None)]);
        assert_eq!(targets(&compiled), [Target::Code(Routine::Function(0)), builtin(Builtin::Yield)]);

        let relocation = compiled.relocations[0];
        assert_eq!((compiled.code[relocation.at as usize - 1], relocation.addend), (0xe8, -4));
        assert_eq!(compiled.sites[0].code, relocation.at + 3);
    }
}

#[test]
fn a_leaf_has_a_frame_and_no_stack_check() {
    for level in LEVELS {
        let compiled = Subject::new("(module (func))").compile(level);
        assert!(compiled.code.starts_with(&[0x55, 0x48, 0x89, 0xe5]), "push rbp; mov rbp, rsp");
        assert_eq!(compiled.sites, []);
    }
}

#[test]
fn exact_traps_name_their_own_instructions() {
    let mut subject = Subject::new(
        r#"(module (memory 1)
          (func (param i32 i32)
            (i32.store (local.get 0) (i32.const 1))
            (i32.store (local.get 0) (i32.const 2))
            (i32.store (local.get 1) (i32.add (i32.load (local.get 1)) (i32.const 1)))
            (if (i32.div_u (local.get 1) (i32.load offset=8 (local.get 0))) (then unreachable))))"#,
    );
    subject.settings.exact_traps = true;
    let trapping = [
        (Opcode::I32Store, Trap::MemoryOutOfBounds),
        (Opcode::I32Load, Trap::MemoryOutOfBounds),
        (Opcode::I32DivU, Trap::DivisionByZero),
        (Opcode::Unreachable, Trap::Unreachable),
    ];
    let each = |(opcode, trap)| subject.offsets(opcode).into_iter().map(move |offset| (offset, Some(trap)));
    let mut expected: Vec<_> = trapping.into_iter().flat_map(each).collect();
    expected.sort_by_key(|site| site.0);
    for level in LEVELS {
        assert_eq!(sites(&subject.compile(level)), expected);
    }
}

#[test]
fn an_indirect_call_can_fail_in_three_ways() {
    let subject = Subject::new("(module (table 1 funcref) (func (param i32) (call_indirect (local.get 0))))");
    let call = subject.offsets(Opcode::CallIndirect)[0];
    let found = sites(&subject.compile(Level::Optimized));
    for trap in [Trap::UndefinedElement, Trap::UninitializedElement, Trap::SignatureMismatch] {
        assert!(found.contains(&(call, Some(trap))), "{trap:?} is not in {found:?}");
    }
}

#[test]
fn a_count_is_one_instruction() {
    let mut subject = Subject::new("(module (func))");
    let plain = subject.compile(Level::Optimized).code;
    let entry = Point { offset: subject.body().start, when: When::Before };
    subject.probes = Probes::new(vec![(entry, Action::Count(0))]);
    let counting = subject.compile(Level::Optimized).code;

    // add qword [rdi + slot], 1
    let add = [0x48, 0x83, 0x47, subject.layout.slot(0) as u8, 1];
    assert_eq!(counting, [&plain[..4], &add, &plain[4..]].concat());
}

#[test]
fn a_counter_import_is_not_called() {
    let subject = Subject::new(
        r#"(module (import "stoker:counter" "hits" (func (param i64)))
          (func (call 0 (i64.const 1)) (return_call 0 (i64.const 2))))"#,
    );
    assert_eq!(subject.compile(Level::Optimized), Subject::new("(module (func))").compile(Level::Optimized));
}

#[test]
fn only_portable_code_counts_down() {
    let mut subject = Subject::new("(module (func (param i32) (loop (br_if 0 (local.get 0)))))");
    subject.settings.countdowns = true;
    let found = targets(&subject.compile(Level::Portable));
    let countdowns = [Countdown::Entries, Countdown::Loops].map(|countdown| Target::Countdown(0, countdown));
    for target in countdowns.into_iter().chain([Builtin::EntryExpired, Builtin::LoopExpired].map(builtin)) {
        assert!(found.contains(&target), "{target:?} is not in {found:?}");
    }
    assert_eq!(targets(&subject.compile(Level::Optimized)), []);
}

#[test]
fn a_loop_entry_checks_the_stack_at_its_loop() {
    let subject = Subject::new("(module (func (param i32) (loop (br_if 0 (local.get 0)))))");
    let offset = subject.loops()[0];
    assert_eq!(
        sites(&compiler().optimize(subject.job(), Some(offset), &mut Tactics::default()).unwrap()),
        [(offset, None)]
    );
}

#[test]
fn the_oldest_processors_call_builtins() {
    let subject = Subject::new(
        r#"(module (func (param f64 v128 v128) (result f64 v128)
          (f64.floor (local.get 0)) (i8x16.swizzle (local.get 1) (local.get 2))))"#,
    );
    assert_eq!(targets(&subject.compile(Level::Optimized)), [Builtin::FloorF64, Builtin::ShuffleBytes].map(builtin));
}
