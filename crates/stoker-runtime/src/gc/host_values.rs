//! The values that the host has moved into the heap. An object stands for each, and holds its place here.

use std::any::Any;

use stoker_abi::layout::Object;

pub(crate) type HostValue = Box<dyn Any + Send + Sync>;

#[derive(Default)]
pub(super) struct HostValues {
    /// Each value, with the address of its object.
    all: Vec<(usize, HostValue)>,
    /// So many of the first have been through a collection, and so are old.
    old: usize,
}

impl HostValues {
    /// The place that the next will have.
    pub fn next_place(&self) -> u32 {
        self.all.len() as u32
    }

    pub fn add(&mut self, object: usize, value: HostValue) {
        self.all.push((object, value));
    }

    pub fn get(&self, place: u32) -> &(dyn Any + Send + Sync) {
        &*self.all[place as usize].1
    }

    /// Catches up with a collection, and moves the values that have died to `dead`.
    ///
    /// # Safety
    /// `survivor` must give the present address of each object that has one.
    pub unsafe fn sweep(
        &mut self,
        includes_old: bool,
        survivor: impl Fn(usize) -> Option<usize>,
        dead: &mut Vec<HostValue>,
    ) {
        for (object, value) in self.all.split_off(if includes_old { 0 } else { self.old }) {
            let Some(object) = survivor(object) else {
                dead.push(value);
                continue;
            };
            // SAFETY: it is an object, and this field of it is the value's place.
            unsafe { (*(object as *mut Object)).extra = self.next_place() };
            self.add(object, value);
        }
        self.old = self.all.len();
    }
}
