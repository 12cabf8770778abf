//! Probes: what generated code does, besides the program's own work, and where.
//!
//! A compiler knows how to emit each [`Action`] at each [`Point`], and nothing of why. So whatever is
//! measured is measured alike in every tier.

pub use stoker_module::probe::{Point, When};

use crate::Builtin;
use crate::allocator::Role;

/// What a probe does. None changes the program's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Adds one to a counter slot.
    Count(u32),
    /// Adds the top operand to a counter slot. An `i32` is zero-extended.
    AddOperand(u32),
    /// Calls a preserving [`Builtin`] with a number and the top operand.
    PassOperand(Builtin, u32),
    /// Passes a role and one of the function's integer parameters to [`Builtin::AllocatorArgument`].
    PassParameter(Role, u32),
    /// Passes the call's offset and its target to [`Builtin::CountTarget`]. If there is a counter slot and it holds that target,
    /// code may add one to the next slot instead.
    CountTarget(Option<u32>),
    /// Passes the cast's offset and its operand to [`Builtin::CountType`].
    CountType,
    /// Adds one to a slot of a method profile, unless that is full. Only baseline code is given this and the next two.
    Profile(u32),
    /// Passes a slot of a method profile and the call's target to [`Builtin::ProfileTarget`].
    ProfileTarget(u32),
    /// Passes a slot of a method profile and the top operand to [`Builtin::ProfileType`].
    ProfileType(u32),
    /// Calls a preserving [`Builtin`] with one argument.
    Call(Builtin, u32),
    /// Subtracts from the meter.
    Charge(i32),
    /// Calls [`Builtin::Refuel`] if the meter is negative.
    CheckFuel,
}

impl Action {
    /// Whether it looks at the top operand. At a call, that is the reference to be called.
    pub fn reads_operand(self) -> bool {
        use Action::*;
        match self {
            AddOperand(_) | PassOperand(..) | CountTarget(_) | CountType | ProfileTarget(_) | ProfileType(_) => true,
            Count(_) | PassParameter(..) | Profile(_) | Call(..) | Charge(_) | CheckFuel => false,
        }
    }
}

/// One function's probes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Probes {
    points: Vec<Point>,
    actions: Vec<Action>,
    /// From the first point's offset on. A compiler asks at every branch or more.
    occupied: Vec<Occupied>,
}

/// What there is at 32 offsets in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Occupied {
    /// A bit for each that has probes.
    offsets: u32,
    /// The index of the first of those probes.
    first: u32,
}

impl Probes {
    /// No probes at all.
    pub const NONE: &Self = &Self { points: Vec::new(), actions: Vec::new(), occupied: Vec::new() };

    /// Those at one point are carried out in the order given.
    pub fn new(mut probes: Vec<(Point, Action)>) -> Self {
        probes.sort_by_key(|probe| probe.0);
        let (points, actions): (Vec<Point>, _) = probes.into_iter().unzip();
        let mut occupied = Vec::new();
        for (index, bit) in (0..).zip(points.iter().map(|point| (point.offset - points[0].offset) as usize)) {
            occupied.resize(bit / 32 + 1, Occupied { offsets: 0, first: index });
            occupied[bit / 32].offsets |= 1 << (bit % 32);
        }
        Self { points, actions, occupied }
    }

    /// These, and after them some more.
    pub fn with(&self, more: impl IntoIterator<Item = (Point, Action)>) -> Self {
        Self::new(self.iter().chain(more).collect())
    }

    /// Those of these that pass a test.
    pub fn filtered(&self, keep: impl Fn(Action) -> bool) -> Self {
        Self::new(self.iter().filter(|probe| keep(probe.1)).collect())
    }

    fn iter(&self) -> impl Iterator<Item = (Point, Action)> {
        self.points.iter().copied().zip(self.actions.iter().copied())
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    /// What to do at a point.
    #[inline]
    pub fn at(&self, offset: u32, when: When) -> &[Action] {
        if self.is_empty() { &[] } else { self.find(Point { offset, when }) }
    }

    fn find(&self, point: Point) -> &[Action] {
        let bit = point.offset.wrapping_sub(self.points[0].offset) as usize;
        let Some(&Occupied { offsets, first }) = self.occupied.get(bit / 32) else { return &[] };
        if offsets & (1 << (bit % 32)) == 0 {
            return &[];
        }
        // A `br_table` may have very many, so the search widens only as far as it must.
        let (rest, mut reach) = (&self.points[first as usize..], 4);
        while rest.get(reach).is_some_and(|&other| other < point) {
            reach *= 4;
        }
        let start = first as usize + rest[..reach.min(rest.len())].partition_point(|&other| other < point);
        let count = self.points[start..].iter().take_while(|&&other| other == point).count();
        &self.actions[start..start + count]
    }

    /// The offsets that have probes [`When::Before`] them, in order and with repeats.
    pub fn offsets_before(&self) -> impl Iterator<Item = u32> {
        self.points.iter().filter(|point| point.when == When::Before).map(|point| point.offset)
    }
}
