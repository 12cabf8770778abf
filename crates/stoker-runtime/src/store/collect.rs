//! Collecting a store's heap, and checking the stack maps that a collection trusts.

use std::time::Instant;

use stoker_module::Kind;

use super::Store;
use super::traces::sampling::Sampling;
use super::unwind::functions;
use crate::gc::{Collection, WORD, is_i31};
use crate::{Activity, Error, Frame, Host, InstanceId, Work};

/// Finding a frame's stack map takes about as long as copying this many words, even if the map is empty.
const WORDS_PER_FRAME: usize = 16;

/// What stands for the contents of a slot that a map places outside its frame. It is no reference of any kind.
const OUTSIDE: u64 = 2;

/// One word of a frame that waits for the caller to return.
#[derive(Clone, Copy, Debug)]
pub struct StackWord {
    /// The outer function of its frame.
    pub frame: Frame,
    /// How many words it is below the frame pointer.
    pub index: u32,
    /// What it holds.
    pub value: u64,
    /// Whether the frame's stack map calls it a reference.
    pub is_reference: bool,
}

/// A heap in which the start of every object has been found.
pub struct Census<'a> {
    store: &'a Store,
    /// The address of each, in order.
    objects: Vec<usize>,
}

impl Census<'_> {
    /// Whether a word is the address of an object.
    pub fn is_object(&self, value: u64) -> bool {
        self.objects.binary_search(&(value as usize)).is_ok()
    }

    /// Whether it is any other kind of reference.
    pub fn is_immediate(&self, value: u64) -> bool {
        value == 0 || is_i31(value) && u32::try_from(value).is_ok() || self.store.objects.is_func_ref(value as usize)
    }
}

impl Store {
    /// Frees every object that cannot be reached from a frame, a table, a global, an element segment or a handle.
    pub fn collect(&mut self, host: &mut dyn Host) {
        self.run_collection(host, true);
    }

    fn run_collection(&mut self, host: &mut dyn Host, is_major: bool) {
        let (start, before) = (Instant::now(), self.heap_size());
        // SAFETY: it lasts as long as the store.
        let sampling = self.traces.sampling().map(|it| unsafe { it.as_ref() });
        let sampled = sampling.zip(sampling.and_then(Sampling::work));
        sampled.inspect(|(sampling, _)| sampling.set_work(Work::Collection));
        if self.options.heap.stress {
            let census = self.census();
            let is_broken = |word: &StackWord| !census.is_object(word.value) && !census.is_immediate(word.value);
            let broken: Vec<_> = self.stack_words().into_iter().filter(|it| it.is_reference && is_broken(it)).collect();
            assert!(broken.is_empty(), "a stack map is wrong, which is a bug in Stoker: {broken:x?}");
            assert_eq!(self.heap.forgotten_slot(), None, "a write barrier is missing, which is a bug in Stoker");
        }
        // SAFETY: the store can be changed only while every frame is at a call that has a stack map. Those maps and the
        // objects have all the references that generated code can reach.
        let collection = unsafe {
            self.heap.collect(is_major, |roots| {
                for frame in self.exec.frames() {
                    roots.searched(WORDS_PER_FRAME);
                    frame.references().for_each(|slot| roots.visit(slot));
                }
                self.objects.visit_roots(roots);
            })
        };
        self.settle_objects();
        sampled.inspect(|&(sampling, work)| sampling.set_work(work));
        if let Some(Collection { is_major, live, .. }) = collection {
            let (live, freed) = (live as u64, (before - self.heap_size()) as u64);
            host.report(self, Activity::Collected { is_major, live, freed, took: start.elapsed() });
        }
    }

    /// Makes the next allocation begin with a major collection.
    pub fn collect_soon(&self) {
        self.heap.collect_soon();
    }

    /// How many bytes of the heap are in use, by objects that are dead or alive.
    pub fn heap_size(&self) -> usize {
        self.heap.size()
    }

    /// Makes sure that an object of this size can be made. Objects may move.
    pub(super) fn reserve(&mut self, host: &mut dyn Host, size: u64) -> Result<(), Error> {
        if self.heap.has_room(size) {
            return Ok(());
        }
        if self.heap.wants_minor(size) {
            self.run_collection(host, false);
        }
        if !self.heap.try_extend(size) {
            self.collect(host);
            self.heap.extend(size)?;
        }
        Ok(())
    }

    /// The same for an object of one of an instance's types, which a guest is about to make.
    pub(super) fn reserve_for(&mut self, host: &mut dyn Host, id: InstanceId, ty: u32, size: u64) -> Result<(), Error> {
        self.reserve(host, size)?;
        if self.options.heap.observed {
            host.report(self, Activity::Allocated { module: self.module_of(id).module(), ty, bytes: size });
            if self.module_of(id).module().definitions[ty as usize].kind != Kind::Func {
                self.count_object(size);
            }
        }
        Ok(())
    }

    /// Takes the bytes for an object that generated code has found no room for, and will go on to write.
    pub(super) fn allocate(&mut self, host: &mut dyn Host, id: InstanceId, ty: u32, size: u64) -> Result<(), Error> {
        self.reserve_for(host, id, ty, size)?;
        let type_id = self.module_of(id).type_ids.id(ty);
        self.shared.heap.allocated.set(self.heap.allocate(type_id, size));
        Ok(())
    }

    /// Finds the start of every object.
    pub fn census(&self) -> Census<'_> {
        Census { store: self, objects: self.heap.objects().collect() }
    }

    /// Every word of every frame that waits for the caller to return.
    pub fn stack_words(&self) -> Vec<StackWord> {
        let mut words = Vec::new();
        for waiting in self.exec.frames() {
            let frame = functions(&self.objects, waiting).last().expect("a site is in a function");
            let addresses = waiting.machine.sp..waiting.machine.fp;
            let word = |address: usize, is_reference| StackWord {
                frame,
                index: (addresses.end.wrapping_sub(address) / WORD) as u32,
                // SAFETY: the frame is on the stack.
                value: if addresses.contains(&address) { unsafe { *(address as *const u64) } } else { OUTSIDE },
                is_reference,
            };
            let mut mapped: Vec<usize> = waiting.references().collect();
            mapped.sort_unstable();
            words.extend(mapped.iter().map(|&address| word(address, true)));
            let others = addresses.clone().step_by(WORD).filter(|address| mapped.binary_search(address).is_err());
            words.extend(others.map(|address| word(address, false)));
        }
        words
    }
}
