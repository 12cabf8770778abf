#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// Each folder imports only those before it: syntax, sites, totals, selection, report, counters.
mod counters;
mod report;
mod selection;
mod sites;
mod syntax;
mod totals;

pub use counters::{Counters, Harvester};
pub use report::{Format, Report, Reportable};
pub use selection::breakdown::{Breakdown, By};
pub use selection::options::Options;
pub use sites::family::Family;
pub use sites::fidelity::Fidelity;
pub use sites::relocation::Relocation;
pub use sites::site::{Location, Request, Site, Step};
pub use syntax::error::Error;
pub use syntax::escape::{escape, is_unprintable, printable};
pub use syntax::name::check_name;
pub use syntax::pattern::Pattern;
pub use totals::aggregation::{Action, Aggregation};
pub use totals::registry::Kind;
pub use totals::slots::{SlotMap, Slots};
