//! Subscribing to events, and the GC map check.

use std::sync::{Arc, Mutex};

use stoker_policy::{Event, Heap, Hooks, MapCheck, MethodId, StackSlot, Topic};

const METHOD: MethodId = MethodId { module: 0, index: 0 };

#[test]
fn a_hook_hears_only_its_topics() {
    let (mut hooks, heard) = (Hooks::<Event>::default(), Arc::new(Mutex::new(Vec::new())));
    for topic in [Topic::Dlt, Topic::Hooks, Topic::HookDetails] {
        let heard = heard.clone();
        hooks.subscribe(topic.into(), move |event| heard.lock().unwrap().push((topic, event.kind().0)));
    }
    hooks.publish(Event::Transferred { method: METHOD, offset: 0 }, |event| event);
    hooks.publish(Event::Sampled { method: METHOD, cut: false }, |event| event);
    hooks.publish(Event::Note { topic: Topic::Cache, method: None, text: String::new() }, |_| unreachable!());
    let transfers = [Topic::Dlt, Topic::Hooks, Topic::HookDetails].map(|topic| (topic, "loop transferred"));
    assert_eq!(*heard.lock().unwrap(), [&transfers[..], &[(Topic::HookDetails, "sampled")]].concat());
    assert!(hooks.wants(Topic::Dlt) && !hooks.wants(Topic::Cache));
}

/// Objects are at multiples of 16 from 0x1000 to 0x2000. Null is zero, and small integers are odd.
struct Arena {
    collections: u32,
}

impl Heap for Arena {
    fn is_object(&self, value: u64) -> bool {
        (0x1000..0x2000).contains(&value) && value.is_multiple_of(16)
    }

    fn is_immediate(&self, value: u64) -> bool {
        value == 0 || value % 2 == 1
    }

    fn collect(&mut self) {
        self.collections += 1;
    }
}

#[test]
fn the_map_check_finds_false_references_and_what_may_be_missed_ones() {
    let slot = |(value, is_reference)| StackSlot { method: METHOD, offset: 0, index: 0, value, is_reference };
    let stack = [(0x1010, true), (0, true), (7, true), (8, false), (0x1020, false), (0x1008, true)].map(slot);
    let mut heap = Arena { collections: 0 };

    let check = MapCheck::run(stack, &mut heap, true);
    assert_eq!((&check.suspicious[..], &check.broken[..], heap.collections), (&stack[4..5], &stack[5..], 0));
    assert_eq!(check.to_string(), "map check slots=6 broken=1 suspicious=1 collected=no");
    let collected = [false, true].map(|collect| MapCheck::run(stack[..5].to_vec(), &mut heap, collect).collected);
    assert_eq!((collected, heap.collections), ([false, true], 1));
}
