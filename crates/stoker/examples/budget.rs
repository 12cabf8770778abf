//! A cost budget in a unit test. Instruction counts are exact, so the test gives the same answer on any machine, however
//! busy it is.
//!
//! ```sh
//! cargo test --example budget
//! ```

use stoker::{Config, Engine, Instance, Module, Profile, Result, Store};

/// In a real test this would be your own program, from `Module::from_file`.
const LIBRARY: &str = r#"(module
    (func $remainder (param i64 i64) (result i64) (i64.rem_u (local.get 0) (local.get 1)))
    (func $gcd (export "gcd") (param $a i64) (param $b i64) (result i64)
        (if (i64.eqz (local.get $b)) (then (return (local.get $a))))
        (return_call $gcd (local.get $b) (call $remainder (local.get $a) (local.get $b)))))"#;

/// The result of one call, and all that it executed.
fn measure(a: u64, b: u64) -> Result<(u64, Profile)> {
    let engine = Engine::new(Config::new().profile(true));
    let mut store = Store::new(&engine, ());
    let instance = Instance::new(&mut store, &Module::new(&engine, LIBRARY)?, &[])?;
    let gcd = instance.get_typed_func::<(u64, u64), u64>(&mut store, "gcd")?;
    // Whatever the program did to start up is not part of the budget.
    store.reset_profile()?;
    Ok((gcd.call(&mut store, (a, b))?, store.profile()?))
}

fn main() -> Result<()> {
    let (result, profile) = measure(1_134_903_170, 701_408_733)?;
    println!("the answer is {result}, after {} instructions", profile.instructions());
    for function in &profile.functions {
        println!("{:>6} in {} calls of {}", function.instructions, function.calls, function.name);
    }
    Ok(())
}

/// Neighbouring Fibonacci numbers are the worst case for Euclid's algorithm.
#[test]
fn the_worst_case_is_within_its_budget() -> Result<()> {
    let (result, profile) = measure(1_134_903_170, 701_408_733)?;
    assert_eq!(result, 1);
    assert!(profile.instructions() <= 500, "it took {} instructions", profile.instructions());
    assert_eq!(profile.opcodes()["i64.rem_u"], 43);
    main()
}
