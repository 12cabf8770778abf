//! A compiled function as bytes, for the code cache. The encoding belongs to one build, and is not a format.

use crate::sites::{Run, Step};
use crate::{Builtin, CodeSites, CompiledFunction, Countdown, FrameTables, Inlined, Relocation, Routine, Target};

/// What comes first: how many relocations, sites and positions there are, and the small tables.
type Head = (usize, [(usize, Vec<Run>); 2], FrameTables, Vec<Inlined>);

/// The field's offset, the target's number, its kind as [`encode`] gives that, and the addend.
type StoredRelocation = [u8; 10];

fn encode(target: Target) -> (u8, u32) {
    match target {
        Target::Code(Routine::Function(function)) => (0, function),
        Target::Code(Routine::Builtin(builtin)) => (1, builtin as u32),
        Target::Cell(Routine::Function(function)) => (2, function),
        Target::Cell(Routine::Builtin(builtin)) => (3, builtin as u32),
        Target::Countdown(function, Countdown::Entries) => (4, function),
        Target::Countdown(function, Countdown::Loops) => (5, function),
        Target::ProfileSlot(slot) => (6, slot),
    }
}

fn decode(kind: u8, number: u32) -> Option<Target> {
    let builtin = || Builtin::ALL.get(number as usize).copied().map(Routine::Builtin);
    Some(match kind {
        0 => Target::Code(Routine::Function(number)),
        1 => Target::Code(builtin()?),
        2 => Target::Cell(Routine::Function(number)),
        3 => Target::Cell(builtin()?),
        4 => Target::Countdown(number, Countdown::Entries),
        5 => Target::Countdown(number, Countdown::Loops),
        6 => Target::ProfileSlot(number),
        _ => return None,
    })
}

fn store(Relocation { at, addend, target }: Relocation) -> StoredRelocation {
    let (kind, number) = encode(target);
    let ([a, b, c, d], [e, f, g, h]) = (at.to_le_bytes(), number.to_le_bytes());
    let addend = i8::try_from(addend).expect("an addend is the distance to an instruction's end");
    [a, b, c, d, e, f, g, h, kind, addend.cast_unsigned()]
}

fn restore([a, b, c, d, e, f, g, h, kind, addend]: StoredRelocation) -> Option<Relocation> {
    let target = decode(kind, u32::from_le_bytes([e, f, g, h]))?;
    Some(Relocation { at: u32::from_le_bytes([a, b, c, d]), addend: addend.cast_signed().into(), target })
}

impl CompiledFunction {
    /// Appends its tables, then its code.
    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        let Self { code, relocations, sites, positions, frames, inlined } = self;
        let head = (relocations.len(), [sites, positions].map(|it| (it.steps.len(), &it.runs)), frames, inlined);
        *bytes = postcard::to_extend(&head, std::mem::take(bytes)).expect("tables are plain data");
        relocations.iter().for_each(|&relocation| bytes.extend_from_slice(&store(relocation)));
        bytes.extend_from_slice(sites.steps.as_flattened());
        bytes.extend_from_slice(positions.steps.as_flattened());
        bytes.extend_from_slice(code);
    }

    /// The reverse of [`write_to`](Self::write_to).
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let ((relocations, [sites, positions], frames, inlined), rest): (Head, _) =
            postcard::take_from_bytes(bytes).ok()?;
        let (stored, mut rest) = rest.split_at_checked(relocations.checked_mul(size_of::<StoredRelocation>())?)?;
        let mut take_sites = |(steps, runs): (usize, Vec<Run>)| {
            let steps = rest.split_off(..steps.checked_mul(size_of::<Step>())?)?;
            Some(CodeSites::from_parts(runs, steps.as_chunks().0.to_vec()))
        };
        let (sites, positions) = (take_sites(sites)?, take_sites(positions)?);
        let mut relocations = Vec::with_capacity(relocations);
        for &relocation in stored.as_chunks().0 {
            relocations.push(restore(relocation)?);
        }
        Some(Self { code: rest.to_vec(), relocations, sites, positions, frames, inlined })
    }
}
