//! Values that never move, in memory that is committed as they come. None is ever dropped.

use std::marker::PhantomData;
use std::{io, slice};

use crate::sys::Growable;

pub(super) struct Pool<T> {
    pages: Growable,
    len: usize,
    capacity: usize,
    items: PhantomData<T>,
}

impl<T> Pool<T> {
    pub fn new(capacity: usize) -> io::Result<Self> {
        Ok(Self { pages: Growable::reserve(capacity * size_of::<T>())?, len: 0, capacity, items: PhantomData })
    }

    /// The address of the first, whether or not it has come.
    pub fn start(&self) -> usize {
        self.pages.start()
    }

    pub fn is_full(&self) -> bool {
        self.len == self.capacity
    }

    pub fn all(&self) -> &[T] {
        // SAFETY: so many have been written, and what generated code changes in them is in `Cell`s.
        unsafe { slice::from_raw_parts(self.pages.start() as *const T, self.len) }
    }

    /// Returns the address of the first.
    pub fn extend(&mut self, items: impl ExactSizeIterator<Item = T>) -> io::Result<usize> {
        let (first, len) = (self.len, self.len + items.len());
        assert!(len <= self.capacity, "a pool has room for all that its bounds allow");
        self.pages.grow_to(len.next_power_of_two().min(self.capacity) * size_of::<T>())?;
        let start = self.pages.start() as *mut T;
        for (index, item) in (first..len).zip(items) {
            // SAFETY: the room is committed, and nothing has it.
            unsafe { start.add(index).write(item) };
        }
        self.len = len;
        Ok(start.wrapping_add(first) as usize)
    }
}
