//! A compiled function as bytes, for the code cache. The encoding belongs to one build, and is not a format.

use serde::{Deserialize, Serialize};

use crate::{Builtin, CodeSite, CompiledFunction, Countdown, FrameTables, Inlined, Relocation, Routine, Target, Trap};

/// Offsets are stored as differences, most of which then fit a byte.
#[derive(Serialize, Deserialize)]
struct Tables {
    relocations: Vec<StoredRelocation>,
    sites: Vec<StoredSite>,
    frames: FrameTables,
    inlined: Vec<Inlined>,
}

#[derive(Serialize, Deserialize)]
struct StoredRelocation {
    at: i32,
    addend: i32,
    /// The kind of target, as [`encode`] numbers them.
    kind: u8,
    number: u32,
}

#[derive(Serialize, Deserialize)]
struct StoredSite {
    code: u32,
    position: i32,
    /// One more than the trap's number, or zero for a call.
    trap: u8,
}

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

fn difference(last: &mut u32, next: u32) -> u32 {
    next.wrapping_sub(std::mem::replace(last, next))
}

fn advance(last: &mut u32, difference: u32) -> u32 {
    *last = last.wrapping_add(difference);
    *last
}

impl CompiledFunction {
    /// Its tables, then its code.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut at, mut code, mut position) = (0, 0, 0);
        let relocation = |it: &Relocation| {
            let (kind, number) = encode(it.target);
            StoredRelocation { at: difference(&mut at, it.at) as i32, addend: it.addend, kind, number }
        };
        let site = |it: &CodeSite| StoredSite {
            code: difference(&mut code, it.code),
            position: difference(&mut position, it.position) as i32,
            trap: it.trap.map_or(0, |trap| trap as u8 + 1),
        };
        let tables = Tables {
            relocations: self.relocations.iter().map(relocation).collect(),
            sites: self.sites.iter().map(site).collect(),
            frames: self.frames.clone(),
            inlined: self.inlined.clone(),
        };
        let mut bytes = postcard::to_allocvec(&tables).expect("tables are plain data");
        bytes.extend_from_slice(&self.code);
        bytes
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (tables, machine_code): (Tables, _) = postcard::take_from_bytes(bytes).ok()?;
        let (mut at, mut code, mut position) = (0, 0, 0);
        let relocation = |it: StoredRelocation| {
            Some(Relocation {
                at: advance(&mut at, it.at as u32),
                addend: it.addend,
                target: decode(it.kind, it.number)?,
            })
        };
        let site = |it: StoredSite| CodeSite {
            code: advance(&mut code, it.code),
            position: advance(&mut position, it.position as u32),
            trap: Trap::ALL.get(usize::from(it.trap).wrapping_sub(1)).copied(),
        };
        Some(Self {
            code: machine_code.to_vec(),
            relocations: tables.relocations.into_iter().map(relocation).collect::<Option<_>>()?,
            sites: tables.sites.into_iter().map(site).collect(),
            frames: tables.frames,
            inlined: tables.inlined,
        })
    }
}
