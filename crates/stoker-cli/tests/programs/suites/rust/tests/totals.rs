mod common;

#[test]
fn two_are_added() {
    assert_eq!(common::sum_of("1,2"), 3); // once
}

#[test]
fn three_are_added() {
    assert_eq!(common::sum_of("1,2,3"), 6); // once
}
