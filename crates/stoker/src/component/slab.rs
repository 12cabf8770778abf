//! Values by small numbers, which are reused in the order that the canonical ABI prescribes for handles.

/// Keys start at one, and the last that was freed is the next to be given out.
pub(super) struct Slab<T> {
    slots: Vec<Option<T>>,
    free: Vec<u32>,
}

impl<T> Slab<T> {
    /// The canonical ABI's limit on a table of handles.
    pub const MAX_LEN: usize = (1 << 28) - 1;

    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// The most values that it has held at once.
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// Whether one more value needs a new slot.
    pub fn is_full(&self) -> bool {
        self.free.is_empty()
    }

    /// The caller keeps the length within [`MAX_LEN`](Self::MAX_LEN).
    pub fn insert(&mut self, value: T) -> u32 {
        if let Some(key) = self.free.pop() {
            self.slots[key as usize - 1] = Some(value);
            return key;
        }
        self.slots.push(Some(value));
        self.slots.len() as u32
    }

    #[inline]
    pub fn get(&self, key: u32) -> Option<&T> {
        self.slots.get((key as usize).wrapping_sub(1))?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        self.slots.get_mut((key as usize).wrapping_sub(1))?.as_mut()
    }

    pub fn remove(&mut self, key: u32) -> Option<T> {
        let value = self.slots.get_mut((key as usize).wrapping_sub(1))?.take()?;
        self.free.push(key);
        Some(value)
    }
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }
}
