//! Objects whose deaths someone wants to hear of, each with a tag of theirs.

/// Two numbers that mean nothing here.
pub(crate) type Tag = (u32, u64);

#[derive(Default)]
pub(crate) struct Followed {
    /// Each object's address, its tag, and whether it has been given out as a survivor.
    all: Vec<(usize, Tag, bool)>,
    /// So many of the first have been through a collection, and so are old.
    old: usize,
    /// The tag for the next object.
    expected: Option<Tag>,
    dead: Vec<Tag>,
    /// If they are followed, the sizes of the objects that constant expressions have made.
    constants: Option<Vec<u64>>,
}

impl Followed {
    /// Follows the next object that is made.
    pub fn expect(&mut self, tag: Tag) {
        self.expected = Some(tag);
    }

    pub fn follow_constants(&mut self) {
        self.constants.get_or_insert_default();
    }

    /// Says that a constant expression makes the next. Its tag is zero and its size.
    pub fn expect_constant(&mut self, size: u64) {
        if let Some(constants) = &mut self.constants {
            constants.push(size);
            self.expect((0, size));
        }
    }

    pub fn take_constants(&mut self) -> impl Iterator<Item = u64> {
        self.constants.iter_mut().flat_map(|constants| constants.drain(..))
    }

    #[inline]
    pub(super) fn note_object(&mut self, object: usize) {
        self.all.extend(self.expected.take().map(|tag| (object, tag, false)));
    }

    /// Catches up with a collection. `survivor` gives the present address of each object that has one.
    pub fn sweep(&mut self, includes_old: bool, survivor: impl Fn(usize) -> Option<usize>) {
        let first = if includes_old { 0 } else { self.old };
        let dead = self.all.extract_if(first.., |(object, ..)| survivor(*object).map(|new| *object = new).is_none());
        self.dead.extend(dead.filter_map(|(_, tag, has_survived)| has_survived.then_some(tag)));
        self.old = self.all.len();
    }

    /// The objects that have died since they were given out as survivors.
    pub fn take_dead(&mut self) -> impl Iterator<Item = Tag> {
        self.dead.drain(..)
    }

    /// Those that have just survived their first collection.
    pub fn take_survivors(&mut self) -> impl Iterator<Item = Tag> {
        let new = self.all[..self.old].iter_mut().rev().take_while(|(.., has_survived)| !has_survived);
        new.map(|(_, tag, has_survived)| {
            *has_survived = true;
            *tag
        })
    }
}
