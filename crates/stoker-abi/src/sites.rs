//! The places in machine code where a frame can be seen.
//!
//! Every load, store and call is one, and few are ever looked up. So each is kept in three bytes, as a step from the last.

use serde::{Deserialize, Serialize};

use crate::Trap;

/// A place in machine code where a frame can be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeSite {
    /// The offset of the first byte of an instruction that traps, or of the last byte of a call.
    pub code: u32,
    /// The offset in the module of the instruction under way. In a prologue it is that of the body,
    /// and on a back edge that of the `loop`. In inlined code it is [virtual](crate::Inlined).
    pub position: u32,
    /// What a fault here means, or `None` for a call.
    pub trap: Option<Trap>,
}

/// A lookup takes at most so many steps.
const MAX_RUN: usize = 24;

/// Some sites in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Run {
    code: u32,
    position: u32,
    /// The index of the first's step.
    first: u32,
}

/// The changes in the offset and in the position, and one more than the trap's number or zero for a call.
pub(crate) type Step = [u8; 3];

/// A function's sites, in order of address.
#[derive(Clone, Debug, Default)]
pub struct CodeSites {
    pub(crate) runs: Vec<Run>,
    pub(crate) steps: Vec<Step>,
    /// The offset and the position of the last, and how many more its run may have.
    last: (u32, u32),
    room: usize,
}

impl CodeSites {
    pub(crate) fn from_parts(runs: Vec<Run>, steps: Vec<Step>) -> Self {
        Self { runs, steps, ..Self::default() }
    }

    /// Forgets them all, and keeps the allocations.
    pub fn clear(&mut self) {
        self.runs.clear();
        self.steps.clear();
        self.room = 0;
    }

    /// Adds one that comes after the rest.
    #[inline(always)]
    pub fn push(&mut self, CodeSite { code, position, trap }: CodeSite) {
        let (last, trap) = (std::mem::replace(&mut self.last, (code, position)), trap.map_or(0, |it| it as u8 + 1));
        match (u8::try_from(code.wrapping_sub(last.0)), u8::try_from(position.wrapping_sub(last.1))) {
            (Ok(code), Ok(position)) if self.room > 0 => self.steps.push([code, position, trap]),
            _ => self.begin_run(trap),
        }
        self.room -= 1;
    }

    #[inline(never)]
    fn begin_run(&mut self, trap: u8) {
        self.runs.push(Run { code: self.last.0, position: self.last.1, first: self.steps.len() as u32 });
        self.steps.push([0, 0, trap]);
        self.room = MAX_RUN;
    }

    fn run(&self, index: usize) -> impl Iterator<Item = CodeSite> {
        let Run { code, position, first } = self.runs[index];
        let end = self.runs.get(index + 1).map_or(self.steps.len(), |next| next.first as usize);
        self.steps[first as usize..end].iter().scan((code, position), |at, &[code, position, trap]| {
            *at = (at.0 + u32::from(code), at.1 + u32::from(position));
            Some(CodeSite {
                code: at.0,
                position: at.1,
                trap: Trap::ALL.get(usize::from(trap).wrapping_sub(1)).copied(),
            })
        })
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Each in turn.
    pub fn iter(&self) -> impl Iterator<Item = CodeSite> {
        (0..self.runs.len()).flat_map(|index| self.run(index))
    }

    /// The one at an offset in the code. This does not allocate.
    pub fn at(&self, code: u32) -> Option<CodeSite> {
        self.run(self.runs.partition_point(|run| run.code <= code).checked_sub(1)?).find(|site| site.code == code)
    }

    /// The last that is not after an offset.
    pub fn at_or_before(&self, code: u32) -> Option<CodeSite> {
        let run = self.run(self.runs.partition_point(|run| run.code <= code).checked_sub(1)?);
        run.take_while(|site| site.code <= code).last()
    }
}

impl PartialEq for CodeSites {
    fn eq(&self, other: &Self) -> bool {
        (&self.runs, &self.steps) == (&other.runs, &other.steps)
    }
}

impl Eq for CodeSites {}

impl FromIterator<CodeSite> for CodeSites {
    fn from_iter<I: IntoIterator<Item = CodeSite>>(sites: I) -> Self {
        let mut all = Self::default();
        sites.into_iter().for_each(|site| all.push(site));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_site_is_found_whatever_the_steps_between() {
        let steps =
            [(1, 0), (255, 255), (256, 1), (3, 256), (2, -1)].into_iter().chain([(7, 2); 60]).chain([(1, -900)]);
        let mut at = (0_u32, 1000_u32);
        let site = |(index, (code, position)): (usize, (u32, i32))| {
            at = (at.0 + code, at.1.wrapping_add_signed(position));
            CodeSite { code: at.0, position: at.1, trap: Trap::ALL.get(index % 30).copied() }
        };
        let plain: Vec<CodeSite> = steps.enumerate().map(site).collect();
        let packed: CodeSites = plain.iter().copied().collect();
        assert_eq!(Vec::from_iter(packed.iter()), plain);
        for code in 0..1100 {
            assert_eq!(packed.at(code), plain.iter().find(|site| site.code == code).copied());
            assert_eq!(packed.at_or_before(code), plain.iter().rfind(|site| site.code <= code).copied());
        }
    }
}
