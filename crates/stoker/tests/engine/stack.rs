//! How deep calls may go by default. It is the same in every tier, however large their frames are.

use stoker::{Config, Trap};

use crate::support::{Guest, counting, in_every_tier, tiers_up};

/// The most frames that Wasmtime's default stack of 512 KiB can hold.
const WASMTIME_DEPTH: i32 = 32 << 10;
const USUAL_DEPTH: i32 = 512 << 10;

/// `down` recurses as deep as it is asked, or for ever. Its locals are all read after the call, so baseline code needs room for
/// them, and are all zero, so optimised code does not.
fn recursion(locals: usize) -> String {
    let reads: String = (1..=locals).map(|local| format!("local.get {local} i32.wrap_i64 i32.add ")).collect();
    format!(
        r#"(func $down (export "down") (param i32) (result i32) (local {})
            (if (i32.eqz (local.get 0)) (then (return (i32.const 0))))
            (i32.add (call $down (i32.sub (local.get 0) (i32.const 1))) (i32.const 1)) {reads})"#,
        "i64 ".repeat(locals)
    )
}

/// How many calls were under way when endless recursion was stopped.
fn depth_of_overflow(guest: &mut Guest) -> i32 {
    let error = guest.call::<_, i32>("down", -1).unwrap_err();
    assert_eq!(error.trap(), Some(Trap::StackOverflow));
    error.backtrace().unwrap().depth() as i32
}

#[test]
fn whatever_fits_wasmtimes_stack_runs_however_large_its_frames() {
    let source = recursion(2000);
    in_every_tier(|_, config| {
        assert_eq!(Guest::new(config, &source).call::<_, i32>("down", WASMTIME_DEPTH).unwrap(), WASMTIME_DEPTH);
    });
}

#[test]
fn a_function_whose_frames_fill_the_stack_is_optimised_at_once() {
    // Its count is never reached, and its baseline frames would take 40 GB.
    let mut config = Config::new();
    config.jit("count=1000000000,no-sampler").unwrap().counters(counting("compile/opt"));
    let mut guest = Guest::new(&config, recursion(10_000));
    assert_eq!((guest.call::<_, i32>("down", 50).unwrap(), guest.total("compile/opt")), (50, 0));
    assert_eq!((guest.call::<_, i32>("down", 500_000).unwrap(), guest.total("compile/opt")), (500_000, 1));
}

#[test]
fn the_limit_is_a_depth_and_not_a_size() {
    for locals in [0, 12] {
        in_every_tier(|tier, config| {
            // Frames that become smaller in the middle of a call may go further before they are counted.
            let slack = if tiers_up(tier) { 2 * USUAL_DEPTH } else { USUAL_DEPTH / 8 };
            let mut guest = Guest::new(config, recursion(locals));
            // The later calls find the function optimised, if the tier does that.
            for _ in 0..2 {
                assert_eq!(guest.call::<_, i32>("down", USUAL_DEPTH - 1).unwrap(), USUAL_DEPTH - 1);
                let depth = depth_of_overflow(&mut guest);
                assert!((USUAL_DEPTH..USUAL_DEPTH + slack).contains(&depth), "{depth}");
            }
        });
    }
}

#[test]
fn endless_recursion_with_large_frames_ends_sooner() {
    let depth = depth_of_overflow(&mut Guest::new(Config::new().tier(stoker::Tier::Baseline), recursion(600)));
    assert!((2 * WASMTIME_DEPTH..3 * WASMTIME_DEPTH).contains(&depth), "{depth}");
}

#[test]
fn counts_and_contexts_are_exact_while_the_stack_grows() {
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.profile(true).stacks(true), recursion(20));
        assert_eq!(guest.call::<_, i32>("down", 200_000).unwrap(), 200_000);
        let profile = guest.profile();
        assert_eq!((profile.functions[0].calls, profile.instructions()), (200_001, 200_000 * 69 + 5));
        let contexts = &profile.stacks.as_ref().unwrap().contexts;
        assert_eq!(contexts.iter().map(|context| context.instructions).sum::<u64>(), profile.instructions());
    });
}
