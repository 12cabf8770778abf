//! `--check-maps`: the map check, at one yieldpoint after another.

use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::ensure;
use stoker::policy::StackSlot;
use stoker::{InterruptHandle, Store};

/// A check takes time in proportion to the stack and the heap, so a long run or a deep one gets only so many slots' worth.
const SLOTS_PER_DIRECTIVE: usize = 10_000;
/// What a check counts as at least. Optimised frames may have no slots, however many they are.
const LEAST_SLOTS: usize = 50;

/// Checks that go on until they are finished.
pub struct Checks(Receiver<Vec<StackSlot>>);

impl Checks {
    pub fn start(store: &Store<()>) -> stoker::Result<Self> {
        let (sender, broken) = mpsc::channel();
        request(store.interrupt_handle()?, sender, SLOTS_PER_DIRECTIVE);
        Ok(Self(broken))
    }

    pub fn finish(self) -> anyhow::Result<()> {
        let broken: Vec<_> = self.0.try_iter().flatten().collect();
        ensure!(broken.is_empty(), "a stack map is wrong: {broken:x?}");
        Ok(())
    }
}

fn request(handle: InterruptHandle, broken: Sender<Vec<StackSlot>>, slots: usize) {
    handle.clone().check_maps(true, move |check| {
        let cost = check.slots.max(LEAST_SLOTS);
        if broken.send(check.broken).is_ok() && cost < slots {
            request(handle, broken, slots - cost);
        }
    });
}
