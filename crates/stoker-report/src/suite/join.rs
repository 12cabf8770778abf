//! Adding one module's counts for a file to another's.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::rc::Rc;

use crate::add;
use crate::report::{Destination, FileCoverage, LineCounts};

/// What a branch has in common with itself in another module: its number of ways, and the lines that they lead to.
type Shape = Vec<Option<Destination>>;

impl FileCoverage {
    pub(super) fn join(&mut self, other: Self) {
        for (line, counts) in other.lines {
            self.lines.entry(line).or_default().join(counts);
        }
        for ((line, name), function) in other.functions {
            let key = (line, self.name_in_other_crate(line, &name).unwrap_or(name));
            match self.functions.get_mut(&key) {
                Some(sum) => {
                    add(&mut sum.calls, function.calls);
                    sum.last_line = sum.last_line.max(function.last_line);
                }
                None => _ = self.functions.insert(key, function),
            }
        }
    }

    /// Keeps its lines, functions and branches, as never having run.
    pub(super) fn clear_counts(&mut self) {
        self.functions.values_mut().for_each(|function| function.calls = 0);
        for line in self.lines.values_mut() {
            (line.executions, line.instructions, line.own) = (0, 0, 0);
            line.choices.iter_mut().for_each(|ways| ways.fill(0));
        }
    }

    /// Each of Rust's integration tests is a crate, so a file that they share has its functions under several names.
    fn name_in_other_crate(&self, line: u32, name: &Rc<str>) -> Option<Rc<str>> {
        let on_line = self.functions.range((line, Rc::from(""))..).take_while(|(key, _)| key.0 == line);
        let known: Vec<_> = on_line.map(|((_, known), _)| known).collect();
        if known.contains(&name) {
            return None;
        }
        let relative = within_crate(name)?;
        known.into_iter().find(|known| within_crate(known).as_ref() == Some(&relative)).cloned()
    }
}

/// A path without the crate that it begins with, wherever it has that.
fn within_crate(name: &str) -> Option<String> {
    let (first, _) = name.trim_start_matches('<').split_once("::")?;
    Some(name.replace(&format!("{first}::"), ""))
}

impl LineCounts {
    /// A branch is added to the first of its shape that no other has been added to. One that has none is new.
    fn join(&mut self, mut other: Self) {
        let mut unpaired: BTreeMap<Shape, VecDeque<usize>> = BTreeMap::new();
        for (index, ways) in self.destinations.iter().enumerate() {
            unpaired.entry(shape(ways)).or_default().push_back(index);
        }
        for (ways, counts) in mem::take(&mut other.destinations).into_iter().zip(mem::take(&mut other.choices)) {
            match unpaired.get_mut(&shape(&ways)).and_then(VecDeque::pop_front) {
                Some(index) => self.choices[index].iter_mut().zip(counts).for_each(|(sum, count)| add(sum, count)),
                None => {
                    other.destinations.push(ways);
                    other.choices.push(counts);
                }
            }
        }
        self.absorb(other);
    }
}

fn shape(ways: &[Destination]) -> Shape {
    ways.iter().map(|way| Some(way.clone()).filter(|way| !matches!(way, Destination::Offset(_)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(branches: &[([Destination; 2], [u64; 2])]) -> LineCounts {
        let (destinations, choices) = branches.iter().map(|(ways, counts)| (ways.to_vec(), counts.to_vec())).unzip();
        LineCounts { executions: 1, destinations, choices, ..LineCounts::default() }
    }

    #[test]
    fn branches_pair_off_by_where_they_lead() {
        use Destination::{Line, Offset};
        let mut sum = line(&[([Line(2), Line(3)], [1, 0]), ([Line(2), Offset(70)], [0, 4])]);
        sum.join(line(&[([Line(2), Offset(90)], [8, 0]), ([Line(2), Line(3)], [0, 2]), ([Line(2), Line(3)], [5, 0])]));
        assert_eq!((sum.executions, sum.choices), (2, vec![vec![1, 2], vec![8, 4], vec![5, 0]]));
        assert_eq!(sum.destinations.len(), 3);
    }
}
