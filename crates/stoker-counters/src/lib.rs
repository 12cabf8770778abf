#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod aggregation;
mod breakdown;
mod counters;
mod error;
mod escape;
mod family;
mod fidelity;
mod histogram;
mod name;
mod options;
mod pattern;
mod registry;
mod relocation;
mod report;
mod selection;
mod site;
mod slots;

pub use aggregation::{Action, Aggregation};
pub use breakdown::{Breakdown, By};
pub use counters::{Counters, Harvester};
pub use error::Error;
pub use escape::{escape, is_unprintable, printable};
pub use family::Family;
pub use fidelity::Fidelity;
pub use name::check_name;
pub use options::Options;
pub use pattern::Pattern;
pub use registry::Kind;
pub use relocation::Relocation;
pub use report::{Format, Report, Reportable};
pub use site::{Location, Request, Site, Step};
pub use slots::{SlotMap, Slots};
