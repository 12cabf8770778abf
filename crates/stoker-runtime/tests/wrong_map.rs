//! The map check catches a stack map that is wrong on purpose.

use std::sync::Arc;

use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::Probes;
use stoker_abi::{CompiledFunction, Job, List, Settings};
use stoker_module::{Entity, FuncType, Module};
use stoker_policy::{MapCheck, MethodId};
use stoker_runtime::*;

const INTEGER: u64 = 0x1234_5678;

/// The first local is a reference, and the second an integer just below it.
const SOURCE: &str = r#"(import "host" "check" (func $check)) (type $box (struct))
    (func (local anyref i64) (local.set 0 (struct.new $box)) (local.set 1 (i64.const 0x12345678)) (call $check))"#;

/// The engine's side of a module whose code is installed beforehand, and has no probes.
struct Precompiled;

impl Driver for Precompiled {
    fn first_call(&self, _: u32) -> Result<(), BoxError> {
        Err("the function has no code".into())
    }

    fn entry_expired(&self, _: u32) {}

    fn loop_expired(&self, _: u32, _: u32, _: usize) -> Resume {
        Resume::Here
    }

    fn loop_transferred(&self, _: u32, _: u32) {}

    fn observe(&self, _: u32, _: u64) {}

    fn uncharged(&self, _: u32) -> i64 {
        0
    }

    fn method_at(&self, _: u32) -> MethodId {
        MethodId { module: 0, index: 1 }
    }
}

struct Found(MapCheck);

impl Host for Found {
    fn attend(&mut self, _: &mut Store, _: Requests) {}
}

/// Runs the check within the call of the host, with the map that `remap` makes from the reference's true place.
fn check(remap: impl FnOnce(i32) -> Option<i32>) -> MapCheck {
    let (types, module) = (Arc::default(), Module::parse(Box::new(wat::parse_str(SOURCE).unwrap())).unwrap());
    let layout = &ContextLayout::new(&module);
    let job = Job { module: &module, layout, function: 1, probes: Probes::NONE, settings: Settings::default() };
    let mut compiled: CompiledFunction = stoker_baseline::Compiler::default().compile(job).unwrap().clone();
    let frames = &mut compiled.frames;
    let place = frames.items(frames.safepoints[0].references).next().unwrap();
    frames.safepoints[0].references = remap(place).map_or(List::default(), |it| frames.prepend(it, List::default()));

    let code = Arc::new(LoadedModule::new(module, &types, false).unwrap());
    // SAFETY: the code is the compiler's. Only the check reads the map that has been changed, as no collection follows.
    unsafe { code.install(1, &compiled, CodeKind::Baseline) }.unwrap();
    let heap = HeapOptions { limit: 1 << 20, stress: false, observed: false };
    let (metered, counting, contexts, limits_depth, reports_host_calls) = Default::default();
    let options = StoreOptions {
        stack_size: 1 << 20,
        max_depth: 0,
        limits_depth,
        metered,
        counting,
        contexts,
        reports_host_calls,
        heap,
    };
    let mut store = Store::new::<Found>(&types, options);
    let import = Arc::new(HostFunc::new(FuncType::default(), |HostCall { store, host, .. }, _| {
        *host = Found(store.check_maps(true));
        Ok(())
    }));
    let instance = store.instantiate(&code, Arc::new(Precompiled), &[Import::Host(&import)], 0).unwrap();
    let Ok(Extern::Func(function)) = store.entity(instance, Entity::Func(1)) else { panic!() };
    let mut found = Found(MapCheck::default());
    store.call(&mut found, function, &mut []).unwrap();
    found.0
}

#[test]
fn a_map_that_names_the_wrong_slot_is_caught() {
    if !stoker_baseline::is_supported() {
        return;
    }
    let right = check(Some);
    assert!(right.broken.is_empty() && right.collected);

    let shifted = check(|place| Some(place - 8));
    assert_eq!(shifted.broken.iter().map(|slot| slot.value).collect::<Vec<_>>(), [INTEGER]);
    assert!(!shifted.collected);
    assert_eq!(check(|place| Some(place + 4096)).broken.len(), 1);

    // The first local is just below the saved context.
    let is_listed = |check: &MapCheck| check.suspicious.iter().any(|slot| slot.index == 2);
    assert!(is_listed(&check(|_| None)) && !is_listed(&right));
}
