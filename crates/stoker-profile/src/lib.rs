//! Method profiles and exact edge counting for any virtual machine.
//!
//! [`Countdowns`] tell a VM when a method is hot. A [`ProbePlan`] tells it which edges of a
//! [`FlowGraph`] to count, and rebuilds the count of every block and edge from those few.
//!
//! ```
//! use stoker_profile::{FlowGraph, Node, ProbePlan};
//!
//! let mut graph = FlowGraph::new();
//! let body = graph.add_node();
//! graph.add_edge(Node::OUTSIDE, body, 1.0);
//! let again = graph.add_edge(body, body, 9.0);
//! let leave = graph.add_edge(body, Node::OUTSIDE, 0.9);
//!
//! let plan = ProbePlan::new(&graph);
//! assert_eq!(plan.probed(), [again, leave]);
//!
//! // Two calls returned and a third is still in the loop, after 40 turns in all.
//! let counts = plan.rebuild(&graph, &[40, 2], [(body, 1)]);
//! assert_eq!(counts.node(body), 43);
//! ```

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
