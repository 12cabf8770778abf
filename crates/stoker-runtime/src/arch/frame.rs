//! Frames, as a stack walk sees them. Every tier keeps a chain of frame pointers, so one walk serves them all.

/// What a call and a prologue push, and a frame pointer points to.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct FrameRecord {
    fp: usize,
    pc: usize,
}

/// A frame of machine code that has made a call: where that returns to, and its pointers then.
#[derive(Clone, Copy)]
pub(crate) struct MachineFrame {
    pub pc: usize,
    pub fp: usize,
    pub sp: usize,
}

impl MachineFrame {
    /// The frame whose stack pointer was `sp` when it called.
    ///
    /// # Safety
    /// That call must be under way, and have pushed a frame pointer.
    #[inline]
    pub unsafe fn at(sp: usize) -> Self {
        // SAFETY: promised by the caller.
        let FrameRecord { fp, pc } = unsafe { *(sp as *const FrameRecord).sub(1) };
        Self { pc, fp, sp }
    }

    /// # Safety
    /// `self` must be a frame of generated code that is on the stack.
    #[inline]
    pub unsafe fn caller(self) -> Self {
        // SAFETY: generated code keeps a frame pointer.
        unsafe { Self::at(self.fp + size_of::<FrameRecord>()) }
    }

    /// The same, if its frame pointer could be one.
    ///
    /// # Safety
    /// All from its stack pointer up to `end` must be readable.
    #[inline]
    pub unsafe fn caller_below(self, end: usize) -> Option<Self> {
        let fits = (self.sp..=end - size_of::<FrameRecord>()).contains(&self.fp);
        // SAFETY: the record is within that range.
        (fits && self.fp.is_multiple_of(align_of::<FrameRecord>())).then(|| unsafe { self.caller() })
    }

    /// Makes its call return to `pc`, with `fp` as its frame pointer.
    ///
    /// # Safety
    /// `self` must be the frame of an exit that is under way, and code must be able to go on so.
    pub unsafe fn redirect(self, pc: usize, fp: usize) {
        // SAFETY: the stub will pop these.
        unsafe { *(self.sp as *mut FrameRecord).sub(1) = FrameRecord { fp, pc } };
    }
}
