//! The Firefox Profiler's processed format.
//!
//! It holds samples in time, and a profile keeps no order. So each chain of calls is a sample whose weight is its cost, and
//! they are laid end to end: at a nanosecond for each instruction or byte, or a period for each period of time.

use std::collections::HashMap;
use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CpuDelta, Frame, FrameFlags, FrameHandle, FrameInfo, ReferenceTimestamp,
    SamplingInterval, StackHandle, Timestamp, WeightType,
};
use serde_json::ser::CompactFormatter;

use super::json::write_formatted;
use crate::profile::{CallTree, Routine, Tree};
use crate::{Metric, Profile, Report, printable, total};

/// The profiler adds weights as JavaScript's numbers.
const MAX_TOTAL: u64 = 1 << 53;

impl Report<'_> {
    /// Writes a sample for each chain of calls, weighted by the report's metric, and any allocations.
    pub fn write_firefox(&self, out: &mut dyn Write) -> io::Result<()> {
        let (profile, metric) = (self.profile, self.metric());
        self.require(metric)?;
        self.note_caveats();
        self.note_if_without_stacks();
        let (tree, costs) = self.chains();
        let allocated = (profile.whole(Metric::Allocated).amount, Metric::Allocated);
        for (amount, metric) in [(profile.whole(metric).amount.max(total(costs.iter().copied())), metric), allocated] {
            if amount > MAX_TOTAL {
                let unit = metric.unit();
                return Err(io::Error::other(format!("the Firefox Profiler cannot count more than 2^53 {unit}")));
            }
        }

        let mut writer = Writer::new(profile, metric);
        writer.for_each_stack(&tree, |writer, stack, node| writer.sample(stack, costs[node]));
        if profile.allocations.is_some() {
            writer.allocations();
        }
        write_formatted(out, &writer.document, CompactFormatter)
    }
}

struct Writer<'a> {
    profile: &'a Profile,
    document: fx::Profile,
    thread: fx::ThreadHandle,
    category: fx::CategoryHandle,
    frames: HashMap<Routine<'a>, FrameHandle>,
    /// The cost that a weight of 1 stands for.
    step: u64,
    /// The cost so far.
    spent: u64,
    /// The weights so far.
    now: u64,
}

impl<'a> Writer<'a> {
    fn new(profile: &'a Profile, metric: Metric) -> Self {
        let period = profile.time.as_ref().filter(|_| metric == Metric::Time).map(|time| time.period.as_nanos());
        let step = period.map_or(1, |period| period.clamp(1, MAX_TOTAL.into()) as u64);
        let (title, start) = (printable(&profile.title()), Timestamp::from_nanos_since_reference(0));
        let epoch = ReferenceTimestamp::from_millis_since_unix_epoch(0.0);
        let mut document = fx::Profile::new(&title, epoch, SamplingInterval::from_nanos(step));
        let process = document.add_process(&title, 1, start);
        let thread = document.add_thread(process, 1, start, true);
        if metric.is_of_memory() {
            document.set_thread_samples_weight_type(thread, WeightType::Bytes);
        }
        document.set_symbolicated(true);
        let category = document.add_category("WebAssembly", CategoryColor::Orange);
        Self { profile, document, thread, category, frames: HashMap::new(), step, spent: 0, now: 0 }
    }

    fn for_each_stack(&mut self, tree: &CallTree<'a>, mut visit: impl FnMut(&mut Self, StackHandle, usize)) {
        let mut chain = Vec::new();
        for (node, depth) in tree.preorder() {
            chain.truncate(depth);
            let frame = self.frame(tree.routines[tree.routine(node)]);
            let stack = self.document.intern_stack(self.thread, chain.last().copied(), frame);
            chain.push(stack);
            visit(self, stack, node);
        }
    }

    fn frame(&mut self, routine: Routine<'a>) -> FrameHandle {
        *self.frames.entry(routine).or_insert_with(|| {
            let frame = Frame::Label(self.document.intern_string(&printable(&self.profile.routine_label(routine))));
            let info = FrameInfo { frame, category_pair: self.category.into(), flags: FrameFlags::empty() };
            self.document.intern_frame(self.thread, info)
        })
    }

    /// Weights are whole, so what one is rounded by is made up in the next.
    fn sample(&mut self, stack: StackHandle, cost: u64) {
        self.spent += cost;
        let end = (self.spent + self.step / 2) / self.step;
        // A weight has 31 bits, so a stack may take several samples.
        while self.now < end {
            let weight = (end - self.now).min(i32::MAX as u64);
            self.now += weight;
            let time = Timestamp::from_nanos_since_reference(self.now * self.step);
            let busy = CpuDelta::from_nanos(weight * self.step);
            self.document.add_sample(self.thread, time, Some(stack), busy, weight as i32);
        }
    }

    /// The profiler works out what is retained by pairing addresses. So each stack has one block that is freed, and one that
    /// is live.
    fn allocations(&mut self) {
        let (profile, start) = (self.profile, Timestamp::from_nanos_since_reference(0));
        let traces = profile.call_tree(Metric::Allocated);
        let [(tree, allocated), (_, live)] =
            [Metric::Allocated, Metric::Live].map(|it| traces.chains(profile.amounts(it)));
        let knows_live = profile.has(Metric::Live);
        self.for_each_stack(&tree, |writer, stack, node| {
            let kept = if knows_live { live[node].min(allocated[node]) } else { allocated[node] };
            let (freed, address) = ((allocated[node] - kept) as i64, 2 * node as u64 + 1);
            for (address, size) in [(address, freed), (address, -freed), (address + 1, kept as i64)] {
                if size != 0 {
                    writer.document.add_allocation_sample(writer.thread, start, Some(stack), address, size);
                }
            }
        });
    }
}
