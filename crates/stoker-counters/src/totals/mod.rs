//! Where the counts are kept, and how they get there from the slots that generated code adds to.

pub(crate) mod aggregation;
pub(crate) mod histogram;
pub(crate) mod registry;
pub(crate) mod slots;
