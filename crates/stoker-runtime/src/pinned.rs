//! Single values that Rust shares with generated code, which knows them by their addresses.

use std::ptr::NonNull;

/// A heap value that generated code also reaches, by its address. A `Box` would claim to be the only way to it.
pub(crate) struct Pinned<T>(NonNull<T>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: Send> Send for Pinned<T> {}

impl<T> Pinned<T> {
    pub fn new(value: T) -> Self {
        Self(Box::leak(Box::new(value)).into())
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}

impl<T> std::ops::Deref for Pinned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the value lives as long as `self`, and what generated code writes in it is in `Cell`s.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box`, and is freed only here.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// A value that is shared with generated code and owned by a store, such as a field of a context.
///
/// Only the thread that holds the store touches it, either from Rust or from generated code, never both at once.
#[derive(Clone, Copy)]
pub(crate) struct Field<T>(*mut T);

// SAFETY: it moves between threads only with the store that owns the value.
unsafe impl<T> Send for Field<T> {}

impl<T: Copy> Field<T> {
    /// # Safety
    /// A `T` must stay readable and writable at `address` for as long as the result is used.
    pub unsafe fn at(address: usize) -> Self {
        Self(address as *mut T)
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    pub fn get(self) -> T {
        // SAFETY: promised to `at`.
        unsafe { self.0.read_unaligned() }
    }

    pub fn set(self, value: T) {
        // SAFETY: promised to `at`.
        unsafe { self.0.write_unaligned(value) }
    }
}
