mod common;

#[test]
fn a_few_are_low() {
    assert_eq!(stock::level(3), stock::Level::Low); // once
    drop(stock::rare::restock(1)); // once
    stock::rare::keep_if(String::new(), true); // once
}
