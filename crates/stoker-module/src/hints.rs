//! The custom sections in which a module tells an engine how it is likely to run.
//!
//! All share one layout: for each function, a list of byte strings, each at an offset in its body. A section is read
//! when it is first asked about. Hints never change what a module does, so a damaged one is read as far as it goes.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use wasmparser::BinaryReader;

use crate::Module;

/// At an `if` or a `br_if`: 1 if its condition is likely to hold, and 0 if it is not.
pub const BRANCH_HINT: &str = "metadata.code.branch_hint";
/// At a function's start: its turn to be compiled, then, if it is hot, its turn to be optimised.
pub const COMPILATION_PRIORITY: &str = "metadata.code.compilation_priority";
/// At a call or a loop: 32 plus the binary logarithm of its executions for each call of the function.
pub const INSTR_FREQ: &str = "metadata.code.instr_freq";
/// At an indirect call: pairs of a function and its percentage of the calls.
pub const CALL_TARGETS: &str = "metadata.code.call_targets";

/// The optimisation priority of a function that runs only once.
pub const RUNS_ONCE: u32 = 127;

/// Which way a branch is likely to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchHint {
    /// An offset in the module, within the function's body. Nothing has checked that a branch is there.
    pub offset: u32,
    /// Whether its condition is likely to be non-zero.
    pub taken: bool,
}

/// A function that an indirect call is likely to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetHint {
    /// An offset in the module, within the caller's body. Nothing has checked that a call is there.
    pub offset: u32,
    /// One of the module's functions, of any type.
    pub function: u32,
    /// Its share of the calls.
    pub percent: u8,
}

#[derive(Default)]
pub(crate) struct Hints {
    hot: OnceLock<HashSet<u32>>,
    branches: OnceLock<HashMap<u32, Vec<BranchHint>>>,
    targets: OnceLock<HashMap<u32, Vec<TargetHint>>>,
}

impl Module {
    /// Whether the module asks for a function to be optimised without waiting for it to prove hot.
    pub fn is_hinted_hot(&self, function: u32) -> bool {
        let read = || {
            let mut hot = HashSet::new();
            self.read_hints(COMPILATION_PRIORITY, |function, offset, payload| {
                let optimisation = numbers(payload).nth(1);
                if offset == self.body(function).start && optimisation.is_some_and(|it| it != RUNS_ONCE) {
                    hot.insert(function);
                }
            });
            hot
        };
        self.hints.hot.get_or_init(read).contains(&function)
    }

    /// The hints for a function's branches, in order of offset.
    pub fn branch_hints(&self, function: u32) -> &[BranchHint] {
        let read = || {
            let mut hints: HashMap<u32, Vec<_>> = HashMap::new();
            self.read_hints(BRANCH_HINT, |function, offset, payload| {
                if let &[taken @ (0 | 1)] = payload {
                    hints.entry(function).or_default().push(BranchHint { offset, taken: taken == 1 });
                }
            });
            hints
        };
        self.hints.branches.get_or_init(read).get(&function).map_or(&[], Vec::as_slice)
    }

    /// The likely targets of a function's indirect calls, in order of offset.
    pub fn target_hints(&self, function: u32) -> &[TargetHint] {
        let read = || {
            let mut hints: HashMap<u32, Vec<_>> = HashMap::new();
            self.read_hints(CALL_TARGETS, |caller, offset, payload| {
                let mut numbers = numbers(payload);
                while let Some((function, percent)) = numbers.next().zip(numbers.next()) {
                    if (function as usize) < self.functions.len() && percent <= 100 {
                        hints.entry(caller).or_default().push(TargetHint { offset, function, percent: percent as u8 });
                    }
                }
            });
            hints
        };
        self.hints.targets.get_or_init(read).get(&function).map_or(&[], Vec::as_slice)
    }

    /// Passes `visit` each hint's function, offset in the module and payload, up to the first that is out of place.
    fn read_hints(&self, section: &str, mut visit: impl FnMut(u32, u32, &[u8])) -> Option<()> {
        let mut reader = BinaryReader::new(self.custom_section(section), 0);
        let mut functions = self.defined_functions();
        for _ in 0..reader.read_var_u32().ok()? {
            let function = reader.read_var_u32().ok().filter(|function| functions.contains(function))?;
            functions.start = function + 1;
            let body = self.body(function);
            let mut rest = body.clone();
            for _ in 0..reader.read_var_u32().ok()? {
                let offset = body.start.checked_add(reader.read_var_u32().ok()?).filter(|it| rest.contains(it))?;
                rest.start = offset + 1;
                let length = reader.read_var_u32().ok()?;
                visit(function, offset, reader.read_bytes(length as usize).ok()?);
            }
        }
        Some(())
    }
}

fn numbers(payload: &[u8]) -> impl Iterator<Item = u32> {
    let mut reader = BinaryReader::new(payload, 0);
    std::iter::from_fn(move || reader.read_var_u32().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three functions, the first of them imported, and one custom section.
    fn module(section: &str, contents: &[u8]) -> Module {
        let contents: String = contents.iter().map(|byte| format!("\\{byte:02x}")).collect();
        let body = "(func (br_if 0 (i32.const 0)) (br_if 0 (i32.const 1)))";
        let text = format!(r#"(module (import "" "" (func)) {body} {body} (@custom "{section}" "{contents}"))"#);
        Module::parse(Box::new(wat::parse_str(text).unwrap())).unwrap()
    }

    #[test]
    fn only_an_optimisation_priority_makes_a_function_hot() {
        let is_hot = |hint: &[u8]| module(COMPILATION_PRIORITY, &[&[1, 2, 1], hint].concat()).is_hinted_hot(2);
        assert!(is_hot(&[0, 2, 0, 5]));
        assert!(!is_hot(&[0, 1, 0]) && !is_hot(&[0, 2, 0, 127]) && !is_hot(&[3, 2, 0, 5]));
    }

    #[test]
    fn a_damaged_section_is_read_as_far_as_it_goes() {
        let whole = [1, 1, 2, 3, 1, 0, 7, 1, 1];
        let taken =
            |bytes: &[u8]| module(BRANCH_HINT, bytes).branch_hints(1).iter().map(|it| it.taken).collect::<Vec<_>>();
        let expect = |bytes: &[u8], expected: &[bool]| assert_eq!(taken(bytes), expected, "{bytes:?}");
        expect(&whole, &[false, true]);
        expect(&whole[..8], &[false]);
        expect(&[1, 1, 2, 3, 1, 0, 2, 1, 1], &[false]);
        expect(&[1, 1, 2, 3, 1, 0, 99, 1, 1], &[false]);
        expect(&[2, 0, 1, 3, 1, 0, 1, 1, 3, 1, 0], &[]);
    }

    #[test]
    fn targets_are_functions_of_the_module() {
        let module = module(CALL_TARGETS, &[1, 1, 1, 3, 4, 2, 90, 9, 10]);
        assert_eq!(module.target_hints(1), [TargetHint { offset: module.body(1).start + 3, function: 2, percent: 90 }]);
    }
}
