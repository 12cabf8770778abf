//! The sum of what the stores of one program's threads have counted.
//!
//! Counts are linear in the readings, so the readings are summed and the profile is rebuilt once. A store adds the difference
//! since it last did, as often as it likes, and leaves nothing of its own behind.

use std::collections::HashMap;
use std::hash::Hash;

use stoker_report::FunctionId;
use stoker_runtime::{CallTree, Context, MAX_CONTEXTS};

use super::Readings;

/// What one store has added so far.
#[derive(Default)]
pub(crate) struct Contribution {
    readings: Readings,
    places: Vec<Place>,
}

/// Where one of a store's calling contexts is in the sum.
#[derive(Clone, Copy)]
struct Place {
    index: Option<u32>,
    /// If not, the tree was full, and the index is its caller's.
    is_own: bool,
}

#[derive(Default)]
pub(crate) struct Totals {
    /// Modules are numbered as in the group.
    pub readings: Readings,
    /// The index of each context, by its parent's, its module and its function.
    contexts: HashMap<(Option<u32>, usize, u32), u32>,
}

/// A frame that was live at one reading may be gone at the next, so a count can fall.
fn add_change<K: Copy + Eq + Hash>(
    sums: &mut HashMap<K, u64>,
    [before, now]: [&HashMap<K, u64>; 2],
    renumber: impl Fn(K) -> K,
) {
    now.iter().for_each(|(&key, count)| *sums.entry(renumber(key)).or_default() += count);
    before.iter().for_each(|(&key, count)| *sums.entry(renumber(key)).or_default() -= count);
}

impl Totals {
    /// Brings a store's contribution up to `now`. `numbers` has the group's number for each of its modules.
    pub fn add(&mut self, contribution: &mut Contribution, now: Readings, numbers: &[usize]) {
        let (sums, before) = (&mut self.readings, &contribution.readings);
        let function = |id: FunctionId| FunctionId { module: numbers[id.module as usize] as u32, ..id };
        let position = |(module, offset): (usize, u32)| (numbers[module], offset);
        for (id, slots) in &now.slots {
            let earlier = before.slots.get(id);
            let sums = sums.slots.entry(function(*id)).or_insert_with(|| vec![0; slots.len()]);
            for (slot, (sum, count)) in sums.iter_mut().zip(slots).enumerate() {
                *sum += count - earlier.map_or(0, |earlier| earlier[slot]);
            }
        }
        add_change(&mut sums.stops, [&before.stops, &now.stops], position);
        add_change(&mut sums.targets, [&before.targets, &now.targets], |(site, id)| (position(site), function(id)));
        add_change(&mut sums.casts, [&before.casts, &now.casts], |(site, operand)| (position(site), operand));
        self.add_tree(contribution, &now.tree, numbers);
        contribution.readings = now;
    }

    fn add_tree(&mut self, Contribution { readings, places }: &mut Contribution, now: &CallTree, numbers: &[usize]) {
        for context in &now.contexts[places.len()..] {
            let parent = context.parent.and_then(|parent| places[parent as usize].index);
            places.push(self.place(parent, numbers[context.module], context.function));
        }
        let tree = &mut self.readings.tree;
        tree.too_deep |= now.too_deep;
        tree.too_many |= now.too_many;
        for (number, (context, place)) in now.contexts.iter().zip(places).enumerate() {
            let Some(sum) = place.index.map(|index| &mut tree.contexts[index as usize]) else { continue };
            let (calls, instructions) =
                readings.tree.contexts.get(number).map_or((0, 0), |it| (it.calls, it.instructions));
            sum.instructions = sum.instructions.wrapping_add(context.instructions.wrapping_sub(instructions));
            if place.is_own {
                sum.calls += context.calls - calls;
            }
        }
    }

    fn place(&mut self, parent: Option<u32>, module: usize, function: u32) -> Place {
        if let Some(&index) = self.contexts.get(&(parent, module, function)) {
            return Place { index: Some(index), is_own: true };
        }
        let tree = &mut self.readings.tree;
        let index = tree.contexts.len() as u32;
        if index == MAX_CONTEXTS {
            tree.too_many = true;
            return Place { index: parent, is_own: false };
        }
        tree.contexts.push(Context { parent, module, function, calls: 0, instructions: 0 });
        self.contexts.insert((parent, module, function), index);
        Place { index: Some(index), is_own: true }
    }
}
