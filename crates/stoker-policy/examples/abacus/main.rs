//! Abacus: a register machine that has nothing to do with WebAssembly. Its named counters, exact profile and tier-up
//! all come from `stoker-counters`, `stoker-profile` and `stoker-policy`.
//!
//! `cargo run -p stoker-policy --example abacus [OPTIONS [PATTERN]]` takes the policy's options, such as
//! `{steps}(exclude)`, and a pattern of counters, such as `call/*`.

mod bytecode;
mod profile;
mod tiers;
mod vm;

use std::error::Error;

use stoker_counters::Counters;

use crate::bytecode::Arithmetic::{Add, Divide, Multiply, Remainder};
use crate::bytecode::Op::{self, Call, Compute, Jump, JumpIfLess, Return, Set};
use crate::vm::Vm;

/// Adds up the steps of every number from 1 to its argument.
const TOTAL: &[Op] = &[
    Set(1, 1),
    Compute(Add, 2, 2, 1),
    Compute(Multiply, 3, 2, 1),
    Call(3, 1),
    Compute(Add, 4, 4, 3),
    JumpIfLess(2, 0, 1),
    Return(4),
];

/// How many steps of Collatz's rule bring a number to 1.
const STEPS: &[Op] = &[
    Set(1, 1),
    Set(2, 2),
    Set(3, 3),
    JumpIfLess(0, 2, 12),
    Compute(Add, 4, 4, 1),
    Compute(Remainder, 5, 0, 2),
    JumpIfLess(5, 1, 10),
    Compute(Multiply, 0, 0, 3),
    Compute(Add, 0, 0, 1),
    Jump(3),
    Compute(Divide, 0, 0, 2),
    Jump(3),
    Return(4),
];

fn load(jit: &str, pattern: &str) -> Result<Vm, Box<dyn Error>> {
    // This VM has no sampler, and its compiler has no use for a method profile.
    let mut options: stoker_policy::Options = "no-sampler,no-profiler".parse()?;
    options.apply(jit)?;
    let counters = Counters::new(stoker_counters::Options { counters: Some(pattern.parse()?), ..Default::default() });
    Ok(Vm::new(&[("total", TOTAL), ("steps", STEPS)], options, counters))
}

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |place| std::env::args().nth(place);
    let vm = load(&argument(1).unwrap_or("base-bcount=100".into()), &argument(2).unwrap_or("*".into()))?;
    println!("total(100000) = {:?}", vm.call(0, 100_000));
    for function in &vm.functions {
        println!("\n{}, counted by {} probes", function.name, function.profile.probe_count());
        function.profile.counts().iter().zip(function.code).for_each(|(count, op)| println!("{count:>10}  {op:?}"));
    }
    println!("\n{}", vm.counters.report());
    vm::FAMILIES.iter().for_each(|family| println!("{:26} {}", family.template(), family.meaning()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use stoker_counters::Kind;

    use super::*;

    /// Options, then the compilations and the transfers of `total` that they lead to.
    const POLICIES: [(&str, i128, i128); 3] = [("exclude", 0, 0), ("count=0", 2, 0), ("count=10,loop-count=50", 2, 1)];

    fn count(vm: &Vm, name: &str) -> i128 {
        vm.counters.total(Kind::Dynamic, name).unwrap_or(0)
    }

    #[test]
    fn hot_code_tiers_up_and_its_counts_stay_exact() {
        const CALLS: u64 = 1000;
        let step = |&n: &u64| Some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
        let path = |n| std::iter::successors(Some(n), step).take_while(|&n| n > 1);
        let (odd, even): (Vec<_>, Vec<_>) = (1..=CALLS).flat_map(path).partition(|n| n % 2 == 1);
        let (odd, even, all) = (odd.len() as u64, even.len() as u64, (odd.len() + even.len()) as u64);

        for (jit, compilations, transfers) in POLICIES {
            let vm = load(jit, "*").unwrap();
            assert_eq!(vm.call(0, CALLS as i64), Ok(all as i64));
            assert_eq!((count(&vm, "compile"), count(&vm, "transfer/(total)")), (compilations, transfers), "{jit}");
            assert_eq!(count(&vm, "call/(steps)"), CALLS.into());
            assert_eq!(count(&vm, "call/(steps)/compiled") > 0, compilations > 0);

            let [total, steps] = [0, 1].map(|function| &vm.functions[function].profile);
            assert_eq!(total.counts(), [1, CALLS, CALLS, CALLS, CALLS, CALLS, 1]);
            assert_eq!(
                steps.counts(),
                [CALLS, CALLS, CALLS, all + CALLS, all, all, all, odd, odd, odd, even, even, CALLS]
            );
            assert_eq!((total.probe_count(), steps.probe_count()), (2, 3));
        }
    }

    #[test]
    fn a_fault_is_counted_at_its_own_instruction() {
        for (jit, ..) in POLICIES {
            let vm = load(jit, "compile/*").unwrap();
            assert_eq!(vm.call(1, i64::MAX), Err(bytecode::Fault));
            assert_eq!(vm.functions[1].profile.counts(), [1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0]);
            assert_eq!(count(&vm, "call"), 0);
        }
    }
}
