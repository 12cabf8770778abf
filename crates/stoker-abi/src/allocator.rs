//! What probes tell the runtime of a call of a program's own allocator.

/// What one of an allocator's parameters is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The size to allocate. A function that has one returns the new block, or zero.
    Size,
    /// How many times that size.
    Count,
    /// The block to free.
    Free,
    /// Where to store the new block. The function returns zero if it has.
    Out,
}

impl Role {
    /// How many there are.
    pub const COUNT: usize = 4;
}

/// Which roles a function's parameters have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocatorKind(pub u32);

impl AllocatorKind {
    /// None at all.
    pub const NONE: Self = Self(0);
    /// Go's allocator, whose arguments are on a stack in its memory. What stands for the size is the place at which to resume.
    pub const GO: Self = Self(1 << Role::COUNT).with(Role::Size);

    const NAMED: u32 = 2 << Role::COUNT;

    /// The same, for an allocator that the user has named.
    pub const fn named(self) -> Self {
        Self(self.0 | Self::NAMED)
    }

    /// Whether it is one.
    pub const fn is_named(self) -> bool {
        self.0 & Self::NAMED != 0
    }

    /// These, and one more.
    pub const fn with(self, role: Role) -> Self {
        Self(self.0 | 1 << role as u32)
    }

    /// Whether a role is among them.
    pub const fn has(self, role: Role) -> bool {
        self.0 & 1 << role as u32 != 0
    }
}
