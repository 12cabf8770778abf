//! The map check: comparing what stack maps say with what is in the heap.

use std::ops::Range;

use stoker_abi::layout::Object;
use stoker_policy::{MapCheck, StackSlot};

use super::header;
use crate::Store;

const WORD: usize = size_of::<usize>();

/// What stands for the contents of a slot that a map places outside its frame. It is no reference of any kind.
const OUTSIDE: u64 = 2;

/// A heap in which the start of every object has been found.
struct Census<'a> {
    store: &'a mut Store,
    objects: Range<usize>,
    /// For each word, whether an object begins there.
    begins: Vec<bool>,
}

impl<'a> Census<'a> {
    fn new(store: &'a mut Store) -> Self {
        let objects = store.objects();
        let (mut begins, mut object) = (vec![false; objects.len() / WORD], objects.start);
        while object < objects.end {
            begins[(object - objects.start) / WORD] = true;
            // SAFETY: objects lie end to end.
            let Object { type_id, extra } = unsafe { header(object) };
            object += store.heap.ty(type_id).definition.size_with(extra) as usize;
        }
        Self { store, objects, begins }
    }
}

impl stoker_policy::Heap for Census<'_> {
    fn is_object(&self, value: u64) -> bool {
        let word = value as usize;
        self.objects.contains(&word) && word.is_multiple_of(WORD) && self.begins[(word - self.objects.start) / WORD]
    }

    fn is_immediate(&self, value: u64) -> bool {
        let is_i31 = value & 1 == 1 && u32::try_from(value).is_ok();
        value == 0 || is_i31 || self.store.is_func_ref(value as usize)
    }

    /// Code keeps references in registers across a yieldpoint, so the collection has to wait for an allocation.
    fn collect(&mut self) {
        self.store.set_budget(0);
    }
}

impl Store {
    /// Checks the stack map of every frame that waits for the caller to return. If `collect` is set and no map is wrong,
    /// the next allocation begins with a collection.
    pub fn check_maps(&mut self, collect: bool) -> MapCheck {
        let mut stack = Vec::new();
        for (frame, words, mut mapped) in self.mapped_frames() {
            let method = self.modules[frame.module].driver.method_at(frame.position);
            let slot = |address: usize, is_reference| StackSlot {
                method,
                offset: frame.position,
                index: (words.end.wrapping_sub(address) / WORD) as u32,
                // SAFETY: the frame is on the stack.
                value: if words.contains(&address) { unsafe { *(address as *const u64) } } else { OUTSIDE },
                is_reference,
            };
            mapped.sort_unstable();
            let others = words.clone().step_by(WORD).filter(|address| mapped.binary_search(address).is_err());
            stack.extend(mapped.iter().map(|&address| slot(address, true)).chain(others.map(|it| slot(it, false))));
        }
        MapCheck::run(stack, &mut Census::new(self), collect)
    }
}
