mod common;

#[test]
fn a_few_are_low() {
    assert_eq!(stock::level(3), stock::Level::Low); // once
}
