#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod countdown;
mod graph;
mod layout;
mod method;
mod plan;

pub use countdown::{Countdown, Countdowns};
pub use graph::{Edge, FlowGraph, Node};
pub use layout::{Layout, LayoutError, RANKED_IDS, SiteKind};
pub use method::{BranchCounts, IdProfile, MethodProfile, bump, record_id, record_null};
pub use plan::{FlowCounts, ProbePlan};
