//! The Firefox Profiler's processed format.
//!
//! It holds samples in time, and a profile has neither. So each context is a sample whose weight is its instructions, and they
//! are laid end to end at a nanosecond for each.

use std::collections::HashMap;
use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CpuDelta, Frame, FrameFlags, FrameHandle, FrameInfo, ReferenceTimestamp,
    SamplingInterval, StackHandle, Timestamp,
};
use serde_json::ser::CompactFormatter;

use super::json::write_formatted;
use crate::{FunctionId, Profile, Report, printable, total};

/// The profiler adds weights as JavaScript's numbers.
const MAX_TOTAL: u64 = 1 << 53;

impl Report<'_> {
    /// Writes a sample for each calling context, or for each function if the profile has no stacks.
    pub fn write_firefox(&self, out: &mut dyn Write) -> io::Result<()> {
        self.note_caveats();
        let profile = self.profile;
        let contexts = profile.stacks.iter().flat_map(|stacks| &stacks.contexts);
        if profile.instructions().max(total(contexts.map(|context| context.instructions))) > MAX_TOTAL {
            return Err(io::Error::other("the Firefox Profiler cannot count more than 2^53 instructions"));
        }

        let mut writer = Writer::new(profile);
        match &profile.stacks {
            Some(stacks) => {
                let mut chain = Vec::new();
                for (index, depth) in stacks.preorder() {
                    let context = &stacks.contexts[index];
                    chain.truncate(depth);
                    chain.push(writer.add(chain.last().copied(), context.function, context.instructions));
                }
            }
            None => {
                self.note_lack_of_stacks();
                for function in &profile.functions {
                    writer.add(None, function.id, function.instructions);
                }
            }
        }
        write_formatted(out, &writer.document, CompactFormatter)
    }
}

struct Writer<'a> {
    profile: &'a Profile,
    document: fx::Profile,
    thread: fx::ThreadHandle,
    category: fx::CategoryHandle,
    frames: HashMap<FunctionId, FrameHandle>,
    /// The instructions so far.
    now: u64,
}

impl<'a> Writer<'a> {
    fn new(profile: &'a Profile) -> Self {
        let (title, start) = (printable(&profile.title()), Timestamp::from_nanos_since_reference(0));
        let epoch = ReferenceTimestamp::from_millis_since_unix_epoch(0.0);
        let mut document = fx::Profile::new(&title, epoch, SamplingInterval::from_nanos(1));
        let process = document.add_process(&title, 1, start);
        let thread = document.add_thread(process, 1, start, true);
        document.set_symbolicated(true);
        let category = document.add_category("WebAssembly", CategoryColor::Orange);
        Self { profile, document, thread, category, frames: HashMap::new(), now: 0 }
    }

    /// Adds a function's instructions under a caller's stack, and returns its own.
    fn add(&mut self, caller: Option<StackHandle>, function: FunctionId, instructions: u64) -> StackHandle {
        let frame = *self.frames.entry(function).or_insert_with(|| {
            let frame = Frame::Label(self.document.intern_string(&printable(&self.profile.label(function))));
            let info = FrameInfo { frame, category_pair: self.category.into(), flags: FrameFlags::empty() };
            self.document.intern_frame(self.thread, info)
        });
        let stack = self.document.intern_stack(self.thread, caller, frame);
        // A weight has 31 bits, so a context may take several samples.
        let end = self.now + instructions;
        while self.now < end {
            let weight = (end - self.now).min(i32::MAX as u64);
            self.now += weight;
            let (time, busy) = (Timestamp::from_nanos_since_reference(self.now), CpuDelta::from_nanos(weight));
            self.document.add_sample(self.thread, time, Some(stack), busy, weight as i32);
        }
        stack
    }
}
