//! Idle compilers and buffers, kept for the memory that they have already allocated.

use std::sync::Mutex;

use crate::lock;

pub(crate) struct Pool<T>(Mutex<Vec<Box<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    pub fn with<R>(&self, new: impl FnOnce() -> T, work: impl FnOnce(&mut T) -> R) -> R {
        let idle = lock(&self.0).pop();
        let mut item = idle.unwrap_or_else(|| Box::new(new()));
        let result = work(&mut item);
        lock(&self.0).push(item);
        result
    }
}
