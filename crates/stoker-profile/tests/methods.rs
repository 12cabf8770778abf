//! Method profiles and countdowns.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use stoker_profile::SiteKind::*;
use stoker_profile::{
    BranchCounts, Countdown, Countdowns, IdProfile, Layout, LayoutError, MethodProfile, bump, record_id, record_null,
};

fn slots(layout: &Layout) -> Vec<AtomicU32> {
    (0..layout.slots()).map(|_| AtomicU32::new(0)).collect()
}

#[test]
fn each_site_reads_its_own_slots() {
    let mut layout = Layout::new();
    let sites = [(0, Location), (0, Jump), (7, Branch), (9, Switch(3)), (u32::MAX, Location)];
    assert_eq!(sites.map(|(offset, kind)| layout.add(offset, kind).unwrap()), [1, 2, 3, 5, 8]);
    let profile = MethodProfile::from_counts(layout, 10..);

    assert_eq!(profile.entries(), 10);
    assert_eq!(profile.location(0), Some(11));
    assert_eq!(profile.branch(0), Some(BranchCounts { taken: 12, not_taken: 0 }));
    assert_eq!(profile.branch(7), Some(BranchCounts { taken: 13, not_taken: 14 }));
    assert_eq!(profile.probability(7), Some(13.0 / 27.0));
    assert_eq!(profile.switch(9), Some(&[15, 16, 17][..]));
    assert_eq!(profile.location(u32::MAX), Some(18));
}

#[test]
fn a_missing_site_is_not_a_zero() {
    let mut layout = Layout::new();
    layout.add(4, Branch).unwrap();
    let profile = MethodProfile::snapshot(&layout, &slots(&layout));
    assert_eq!(profile.branch(4), Some(BranchCounts { taken: 0, not_taken: 0 }));
    assert_eq!((profile.branch(3), profile.location(4), profile.probability(4)), (None, None, None));
}

#[test]
fn an_empty_profile_answers_every_query() {
    let empty = MethodProfile::default();
    assert_eq!((empty.entries(), empty.location(0), empty.branch(0), empty.switch(0)), (0, None, None, None));
    assert_eq!((empty.targets(0), empty.types(0), empty.hot_target(0, 0, 0.0)), (None, None, None));
}

#[test]
fn sites_must_come_in_order() {
    let mut layout = Layout::new();
    layout.add(5, Switch(2)).unwrap();
    assert_eq!(layout.add(4, Branch), Err(LayoutError::OutOfOrder(4)));
    assert_eq!(layout.add(5, Switch(3)), Err(LayoutError::OutOfOrder(5)));
    assert_eq!(layout.add(6, Switch(u32::MAX)), Err(LayoutError::TooManySlots));
    assert_eq!(layout.slots(), 3);
}

#[test]
fn ids_are_claimed_as_they_come_and_the_rest_overflow() {
    let mut layout = Layout::new();
    let (call, cast) = (layout.add(1, Targets).unwrap() as usize, layout.add(2, Types).unwrap() as usize);
    let slots = slots(&layout);
    for id in [Some(5), Some(0), Some(0), None, Some(8), Some(9), Some(0), Some(0)] {
        record_id(&slots[call..], id);
    }
    record_id(&slots[cast..], Some(3));
    record_null(&slots[cast..]);

    let profile = MethodProfile::snapshot(&layout, &slots);
    assert_eq!(profile.targets(1), Some(IdProfile { ids: vec![(0, 4), (5, 1), (8, 1)], others: 2, nulls: 0 }));
    assert_eq!(profile.types(2), Some(IdProfile { ids: vec![(3, 1)], others: 0, nulls: 1 }));
    assert_eq!(profile.hot_target(1, 8, 0.5), Some(0));
    assert_eq!(profile.hot_target(1, 9, 0.5), None);
    assert_eq!(profile.hot_target(1, 8, 0.6), None);
}

#[test]
fn counts_saturate() {
    let slot = AtomicU32::new(u32::MAX - 1);
    (0..3).for_each(|_| bump(&slot));
    assert_eq!(slot.load(Relaxed), u32::MAX);
}

#[test]
fn a_method_is_protected_once_nine_tenths_of_a_countdown_are_spent() {
    let countdowns = Countdowns::default();
    assert!(!countdowns.is_protected());
    countdowns.wind(Countdown::Loops, 1000);
    countdowns.set_remaining(Countdown::Loops, 101);
    assert!(!countdowns.is_protected());
    countdowns.set_remaining(Countdown::Loops, 100);
    assert!(countdowns.is_protected());

    countdowns.disable_compilation();
    assert!(countdowns.is_compilation_disabled() && !countdowns.is_protected());
}
