//! A stack map that is wrong on purpose shows in the words of its frame.

use std::sync::Arc;

use stoker_abi::List;
use stoker_module::{Entity, FuncType};
use stoker_runtime::*;

use crate::support;

const INTEGER: u64 = 0x1234_5678;

/// The first local is a reference, and the second an integer just below it.
const SOURCE: &str = r#"(import "host" "check" (func $check)) (type $box (struct))
    (func (local anyref i64) (local.set 0 (struct.new $box)) (local.set 1 (i64.const 0x12345678)) (call $check))"#;

#[derive(Default)]
struct Found {
    /// The values that a map calls references, and that are none.
    broken: Vec<u64>,
    /// The indices of the words that hold an object and are in no map.
    unmapped: Vec<u32>,
}

impl Host for Found {
    fn first_call(&mut self, _: usize, _: u32) -> Result<(), BoxError> {
        Err("the function has no code".into())
    }
}

/// Looks at the stack within the call of the host, with the map that `remap` makes from the reference's true place.
fn check(remap: impl FnOnce(i32) -> Option<i32>) -> Found {
    let (runtime, module) = support::load(SOURCE, ModuleOptions::default());
    let mut compiled = support::compile(&module, 1);
    let frames = &mut compiled.frames;
    let place = frames.items(frames.safepoints[0].references).next().unwrap();
    frames.safepoints[0].references = remap(place).map_or(List::default(), |it| frames.prepend(it, List::default()));
    // SAFETY: the code is the compiler's. Only the check reads the map that has been changed, as no collection follows.
    unsafe { module.code().install(1, &compiled, CodeKind::Baseline) }.unwrap();

    let import = Arc::new(untyped_host_func(FuncType::default(), |HostCall::<Found> { store, host, .. }, _| {
        let census = store.census();
        for word in store.stack_words() {
            match (word.is_reference, census.is_object(word.value)) {
                (true, false) if !census.is_immediate(word.value) => host.broken.push(word.value),
                (false, true) => host.unmapped.push(word.index),
                _ => {}
            }
        }
        Ok(())
    }));
    let (mut store, mut found) = (Store::new::<Found>(&runtime), Found::default());
    let instance = store.instantiate(&mut found, &module, &[Import::Host(&import)]).unwrap();
    let Extern::Func(function) = store.entity(instance, Entity::Func(1)) else { panic!() };
    store.call(&mut found, function, &mut []).unwrap();
    found
}

#[test]
fn a_map_that_names_the_wrong_slot_is_caught() {
    if !stoker_baseline::is_supported() {
        return;
    }
    let right = check(Some);
    assert!(right.broken.is_empty());
    assert_eq!(check(|place| Some(place - 8)).broken, [INTEGER]);
    assert_eq!(check(|place| Some(place + 4096)).broken.len(), 1);
    // The first local is just below the saved context.
    assert!(check(|_| None).unmapped.contains(&2) && !right.unmapped.contains(&2));
}
