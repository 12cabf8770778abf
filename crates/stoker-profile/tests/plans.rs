//! Probe plans against counting every block and edge, on random graphs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stoker_profile::{Edge, FlowGraph, Node, ProbePlan};

/// Any edges at all between up to 12 nodes, so that most graphs are irreducible or disconnected.
fn graphs() -> impl Strategy<Value = FlowGraph> {
    (2..12usize).prop_flat_map(|nodes| {
        prop::collection::vec((0..nodes, 0..nodes, 0.0..100.0f32), 0..40).prop_map(move |edges| {
            let mut graph = FlowGraph::new();
            for _ in 1..nodes {
                graph.add_node();
            }
            graph.add_edge(Node::OUTSIDE, Node::new(1), 1.0);
            for (from, to, weight) in edges {
                graph.add_edge(Node::new(from), Node::new(to), weight);
            }
            graph
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Each walk is one activation. It ends wherever its choices run out, as at a trap.
    #[test]
    fn rebuilt_counts_equal_counting_everything(
        graph in graphs(),
        walks in prop::collection::vec(prop::collection::vec(any::<usize>(), 0..60), 0..20),
    ) {
        let (mut nodes, mut edges) = (vec![0; graph.node_count()], vec![0; graph.edges().len()]);
        let mut stranded = Vec::new();
        for walk in walks {
            let mut here = Node::OUTSIDE;
            for choice in walk {
                let exits: Vec<Edge> = graph.edges().filter(|&edge| graph.ends(edge).0 == here).collect();
                let Some(&edge) = exits.get(choice % exits.len().max(1)) else { break };
                here = graph.ends(edge).1;
                edges[edge.index()] += 1;
                nodes[here.index()] += 1;
            }
            stranded.push((here, 1));
        }

        let plan = ProbePlan::new(&graph);
        let probes: Vec<u64> = plan.probed().iter().map(|edge| edges[edge.index()]).collect();
        let counts = plan.rebuild(&graph, &probes, stranded);
        prop_assert_eq!(graph.edges().map(|edge| counts.edge(edge)).collect::<Vec<_>>(), edges);
        prop_assert_eq!((0..nodes.len()).map(|node| counts.node(Node::new(node))).collect::<Vec<_>>(), nodes);
    }
}

#[test]
fn the_hot_arm_of_a_diamond_has_no_probe() {
    let mut graph = FlowGraph::new();
    let [top, hot, cold, bottom] = [(); 4].map(|()| graph.add_node());
    graph.add_edge(Node::OUTSIDE, top, 100.0);
    graph.add_edge(top, hot, 99.0);
    graph.add_edge(hot, bottom, 99.0);
    graph.add_edge(top, cold, 2.0);
    let rejoin = graph.add_edge(cold, bottom, 1.0);
    let leave = graph.add_edge(bottom, Node::OUTSIDE, 98.0);
    assert_eq!(ProbePlan::new(&graph).probed(), [rejoin, leave]);
}

#[test]
fn an_activation_that_arrives_in_mid_flow_is_stranded_negatively() {
    let mut graph = FlowGraph::new();
    let [before, body] = [(); 2].map(|()| graph.add_node());
    let enter = graph.add_edge(Node::OUTSIDE, before, 3.0);
    graph.add_edge(before, body, 2.0);
    graph.add_edge(body, Node::OUTSIDE, 1.0);
    let counts = ProbePlan::new(&graph).rebuild(&graph, &[5], [(body, -1)]);
    assert_eq!((counts.edge(enter), counts.node(Node::OUTSIDE)), (4, 5));
}
