//! Misuse that the types cannot rule out is a panic. What they do rule out is in the documentation's tests.

use stoker_module::{Entity, RefType, ValType};
use stoker_runtime::*;

use crate::support::{self, Lazy};

#[test]
#[should_panic(expected = "the instance was never made")]
fn the_code_of_an_instance_that_failed_cannot_be_reached() {
    let (runtime, module) =
        support::load("(table 10 10 funcref) (func (call_indirect (i32.const 9)))", Default::default());
    let mut store = Store::new::<Lazy>(&runtime);
    store.set_max_memory(0);
    assert!(matches!(store.instantiate(&mut Lazy(module.clone()), &module, &[]), Err(Error::OverQuota { .. })));
    let half_made = store.instances().next().unwrap();
    store.entity(half_made, Entity::Func(0));
}

/// A reference that is to nothing, from a caller that takes no notice of the refusal.
struct Forged;

impl Values for Forged {
    const TYPES: &[ValType] = &[ValType::Ref(RefType::FUNCREF)];

    fn read(_: &mut Marshal<'_, impl Locations, true>) -> Self {
        Self
    }

    fn write(self, to: &mut Marshal<'_, impl Locations, false>) -> Result<(), Error> {
        assert!(to.put(0x1234).is_err());
        Ok(())
    }
}

#[test]
#[should_panic(expected = "there is a value for each type")]
fn a_value_that_was_refused_is_not_passed() {
    let (runtime, module) = support::load("(func (param funcref) (result funcref) (local.get 0))", Default::default());
    let (mut store, mut host) = (Store::new::<Lazy>(&runtime), Lazy(module.clone()));
    let instance = store.instantiate(&mut host, &module, &[]).unwrap();
    let Extern::Func(function) = store.entity(instance, Entity::Func(0)) else { panic!() };
    let typed = store.typed::<Forged, Forged>(function).unwrap();
    let _ = store.call_typed(&mut host, typed, Forged);
}
