//! Time and allocations as JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Streamed;
use crate::profile::Routine;
use crate::{Allocated, Allocations, Amount, Frame, Metric, Profile, Time, Traces};

pub(super) fn time_json<'a>(profile: &'a Profile, time: &'a Time) -> impl Serialize {
    #[derive(Serialize)]
    struct Document<Tree> {
        clock: &'static str,
        period_nanoseconds: u64,
        #[serde(flatten)]
        tree: Tree,
    }

    let period_nanoseconds = time.period.as_nanos().try_into().unwrap_or(u64::MAX);
    let tree = tree_json(profile, &time.traces, &[Metric::Time], time.traces.total(), |&sampled| sampled);
    Document { clock: time.clock.name(), period_nanoseconds, tree }
}

pub(super) fn allocations_json<'a>(profile: &'a Profile, allocations: &'a Allocations) -> impl Serialize {
    #[derive(Serialize)]
    struct Document<'a, Tree> {
        allocators: &'a [String],
        unfollowed: bool,
        objects: bool,
        #[serde(flatten)]
        tree: Tree,
    }
    #[derive(Serialize)]
    struct Amounts {
        allocated: Amount,
        #[serde(skip_serializing_if = "Option::is_none")]
        peak: Option<Amount>,
        #[serde(skip_serializing_if = "Option::is_none")]
        live: Option<Amount>,
    }

    let (traces, knows_live) = (&allocations.traces, allocations.knows_live());
    let amounts = move |it: &Allocated| Amounts {
        allocated: it.total,
        peak: knows_live.then_some(it.at_peak),
        live: knows_live.then_some(it.live),
    };
    let metrics: &[_] = if knows_live { &Metric::OF_MEMORY } else { &[Metric::Allocated] };
    let tree = tree_json(profile, traces, metrics, amounts(&traces.total()), amounts);
    Document {
        allocators: &allocations.allocators,
        unfollowed: allocations.has_unfollowed,
        objects: allocations.has_objects,
        tree,
    }
}

/// An object about a routine or one of its frames, and then the members of `facts`.
#[derive(Serialize)]
struct About<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(flatten)]
    facts: T,
}

fn about<'a, T>(profile: &'a Profile, routine: Routine<'_>, facts: T) -> About<'a, T> {
    let (index, module) = (routine.id().map(|id| id.index), routine.id().and_then(|id| profile.module_name(id)));
    About { parent: None, index, module, offset: None, name: None, facts }
}

fn tree_json<'a, V, T: Serialize>(
    profile: &'a Profile,
    traces: &'a Traces<V>,
    metrics: &[Metric],
    total: T,
    facts: impl Fn(&V) -> T + Clone,
) -> impl Serialize {
    #[derive(Serialize)]
    struct Tree<'a, T, Nodes> {
        #[serde(flatten)]
        total: T,
        cut: bool,
        functions: Vec<About<'a, BTreeMap<&'static str, Costs>>>,
        traces: Nodes,
    }
    #[derive(Serialize)]
    struct Costs {
        own: u64,
        inclusive: u64,
    }

    let tree = profile.call_tree(metrics[0]);
    let function = |&routine| About {
        name: Some(profile.routine_name(routine).into()),
        ..about(profile, routine, BTreeMap::new())
    };
    let mut functions: Vec<_> = tree.routines.iter().map(function).collect();
    for &metric in metrics {
        let amounts = profile.amounts(metric);
        for ((function, own), inclusive) in functions.iter_mut().zip(tree.own(&amounts)).zip(tree.inclusive(amounts)) {
            function.facts.insert(metric.name(), Costs { own, inclusive });
        }
    }
    let nodes = traces.nodes.iter().map(move |node| {
        let (routine, offset, name) = match &node.frame {
            &Frame::Code { function, offset } => (Routine::Guest(function), Some(offset), None),
            Frame::Other(name) => (Routine::Other(name), None, Some(name.clone())),
        };
        About { parent: node.parent, offset, name, ..about(profile, routine, facts(&node.value)) }
    });
    Tree { total, cut: traces.is_cut, functions, traces: Streamed(nodes) }
}
