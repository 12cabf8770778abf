//! Method profiles, which guide the optimiser.
//!
//! Most functions never get hot, so a function's first code only counts down. One that does is compiled again by the
//! baseline compiler, with a probe on every branch, call and choice of floats, and runs so for a short while.

use std::collections::HashMap;
use std::sync::Mutex;

use stoker_abi::probe::{Action, Point, When};
use stoker_module::flow::Flow;
use stoker_module::instr::Callee;
use stoker_profile::{Layout, MethodProfile, SiteKind};
use stoker_report::FunctionProfile;
use stoker_runtime::CodeSpace;

use crate::lock;

/// Each profiled function's layout, and the first of its slots among the module's.
#[derive(Default)]
pub(super) struct MethodProfiles(Mutex<HashMap<u32, (Layout, u32)>>);

/// Makes the action that fills a slot.
type Probe = fn(u32) -> Action;

/// Lays out the sites of a function. Returns the layout, and each probe with its slot.
fn lay_out(flow: &Flow) -> (Layout, Vec<(Point, u32, Probe)>) {
    let branches = flow.points.iter().filter(|point| matches!(point.when, When::Taken | When::NotTaken | When::Arm(_)));
    let call = |&(offset, callee)| Point {
        offset,
        when: if let Callee::Direct(_) = callee { When::Before } else { When::Calling },
    };
    let sides = |&offset| [When::Taken, When::NotTaken].map(|when| Point { offset, when });
    let mut points: Vec<Point> = branches.copied().chain(flow.calls.iter().map(call)).collect();
    points.extend(flow.selects.iter().flat_map(sides));
    points.sort_unstable();

    let site = |points: &[Point]| match points[0].when {
        When::Taken => SiteKind::Branch,
        When::Arm(_) => SiteKind::Switch(points.len() as u32),
        When::Calling => SiteKind::Targets,
        _ => SiteKind::Location,
    };
    let casts: Vec<Point> = flow.casts.iter().map(|&offset| Point { offset, when: When::Before }).collect();
    let mut sites: Vec<_> = points.chunk_by(|a, b| a.offset == b.offset).map(|points| (points, site(points))).collect();
    sites.extend(casts.chunks(1).map(|cast| (cast, SiteKind::Types)));
    sites.sort_by_key(|&(points, kind)| (points[0].offset, kind));

    let (mut layout, mut probes) =
        (Layout::new(), vec![(flow.points[0], Layout::ENTRY_SLOT, Action::Profile as Probe)]);
    for (points, kind) in sites {
        let first = layout.add(points[0].offset, kind).expect("the sites are in order, and fewer than the bytes");
        let action: Probe = match kind {
            SiteKind::Targets => Action::ProfileTarget,
            SiteKind::Types => Action::ProfileType,
            _ => Action::Profile,
        };
        probes.extend(points.iter().zip(first..).map(|(&point, slot)| (point, slot, action)));
    }
    (layout, probes)
}

/// A profile that is ready to be filled.
pub(super) struct Started {
    pub bytes: u32,
    pub probes: Vec<(Point, Action)>,
}

impl MethodProfiles {
    /// Gives a function slots for its profile, if there is room, or those that it had. They begin with a trace of any `earlier` one.
    pub fn start(
        &self,
        code: &CodeSpace,
        function: u32,
        flow: &Flow,
        earlier: Option<MethodProfile>,
    ) -> Option<Started> {
        let (layout, sites) = lay_out(flow);
        let mut profiles = lock(&self.0);
        let known = profiles.get(&function).map(|known| known.1);
        let first = known.or_else(|| code.allocate_profile(layout.slots()))?;
        let bytes = layout.slots() * size_of::<u32>() as u32;
        earlier.inspect(|earlier| earlier.fade_into(&layout, code.profile_slots(first)));
        profiles.insert(function, (layout, first));
        Some(Started {
            bytes,
            probes: sites.into_iter().map(|(point, slot, probe)| (point, probe(first + slot))).collect(),
        })
    }

    /// What this run has seen of a function.
    pub fn snapshot(&self, code: &CodeSpace, function: u32) -> Option<MethodProfile> {
        lock(&self.0).get(&function).map(|(layout, first)| MethodProfile::snapshot(layout, code.profile_slots(*first)))
    }
}

/// The method profile that an exact one implies. Counts are scaled down together if the largest would not fit.
pub(super) fn from_exact(exact: &FunctionProfile) -> Option<MethodProfile> {
    let mut sites: Vec<(u32, SiteKind, Vec<u64>)> = Vec::new();
    let largest = exact.blocks.iter().map(|block| block.count).max().unwrap_or(0);
    let scale = |count: u64| count.div_ceil(largest / u64::from(u32::MAX) + 1);
    sites.extend(
        exact.branches.iter().map(|it| (it.offset, SiteKind::Branch, vec![scale(it.taken), scale(it.not_taken)])),
    );
    for switch in &exact.switches {
        sites.push((
            switch.offset,
            SiteKind::Switch(switch.arms.len() as u32),
            switch.arms.iter().map(|&arm| scale(arm)).collect(),
        ));
    }
    for call in &exact.call_sites {
        let total = scale(call.targets.iter().fold(0, |sum: u64, target| sum.saturating_add(target.count)));
        let mut own: Vec<_> = call.targets.iter().filter(|target| target.function.module == exact.id.module).collect();
        own.sort_by_key(|target| std::cmp::Reverse(target.count));
        own.truncate(stoker_profile::RANKED_IDS);
        let mut slots: Vec<u64> =
            own.iter().flat_map(|target| [target.function.index.into(), scale(target.count)]).collect();
        slots.resize(2 * stoker_profile::RANKED_IDS, 0);
        slots.push(own.iter().fold(total, |rest, target| rest.saturating_sub(scale(target.count))));
        sites.push(if call.indirect {
            (call.offset, SiteKind::Targets, slots)
        } else {
            (call.offset, SiteKind::Location, vec![total])
        });
    }
    sites.sort_by_key(|site| site.0);

    let mut layout = Layout::new();
    sites.iter().try_for_each(|&(offset, kind, _)| layout.add(offset, kind).map(drop)).ok()?;
    let counts = [scale(exact.calls)].into_iter().chain(sites.into_iter().flat_map(|site| site.2));
    Some(MethodProfile::from_counts(layout, counts.map(|count| count.try_into().unwrap_or(u32::MAX))))
}
