//! Declaring a VM's counters, one line each.

use crate::sites::fidelity::Fidelity;
use crate::syntax::escape::{escape, quote};
use crate::syntax::name;

/// A counter, or a set of them whose names differ only where a `<placeholder>` stands. Declare them with
/// [`families!`](crate::families).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family {
    template: &'static str,
    /// Where the first placeholder starts.
    prefix_len: usize,
    fidelity: Fidelity,
    meaning: &'static str,
}

impl Family {
    /// For `families!`, which evaluates it at compile time: a malformed template fails the build.
    #[doc(hidden)]
    pub const fn declare(template: &'static str, fidelity: Fidelity, meaning: &'static str) -> Self {
        if let Some(fault) = name::first_fault(template) {
            panic!("{}", fault.problem);
        }
        let mut prefix_len = 0;
        while prefix_len < template.len() && template.as_bytes()[prefix_len] != b'<' {
            prefix_len += 1;
        }
        Self { template, prefix_len, fidelity, meaning }
    }

    /// The name as declared, placeholders included.
    pub const fn template(&self) -> &'static str {
        self.template
    }

    /// How little its counters disturb the program.
    pub const fn fidelity(&self) -> Fidelity {
        self.fidelity
    }

    /// What it counts, in a line.
    pub const fn meaning(&self) -> &'static str {
        self.meaning
    }

    /// The text that the name of every member starts with.
    pub const fn prefix(&self) -> &'static str {
        self.template.split_at(self.prefix_len).0
    }

    /// The name of one member: the template, with its placeholders filled in order.
    ///
    /// Any text is safe. It is [escaped](escape), and put in parentheses if it needs them and the template has none, so
    /// it cannot add a part. Placeholders left over stay as they are, and texts left over are ignored.
    pub fn name(&self, fill: &[&str]) -> String {
        let mut name = String::new();
        let mut rest = self.template;
        for text in fill {
            let Some((before, placeholder)) = rest.split_once('<') else { break };
            let Some((_, after)) = placeholder.split_once('>') else { break };
            name += before;
            name += &if before.ends_with('(') { escape(text) } else { quote(text) };
            rest = after;
        }
        name + rest
    }
}

/// Declares counter [families](Family): a constant for each line, and a list of them all.
///
/// ```
/// stoker_counters::families! {
///     /// Every counter of this VM.
///     pub const ALL;
///     OSR_ENTERED = "osr/entered", FREE, "Running loops moved into optimised code";
///     ENTRY = "entry/(<function>)", MODERATE, "Invocations";
/// }
///
/// assert_eq!(ALL, [OSR_ENTERED, ENTRY]);
/// assert_eq!(ENTRY.name(&["std::main"]), "entry/(std::main)");
/// ```
///
/// A malformed name does not compile:
///
/// ```compile_fail,E0080
/// stoker_counters::families! {
///     const ALL;
///     ENTRY = "entry/(<function>", MODERATE, "Invocations";
/// }
/// assert_eq!(ALL.len(), 1);
/// ```
#[macro_export]
macro_rules! families {
    (
        $(#[$attribute:meta])*
        $visibility:vis const $all:ident;
        $($family:ident = $template:literal, $fidelity:ident, $meaning:literal;)*
    ) => {
        $(
            #[doc = concat!("`", $template, "`: ", $meaning)]
            $visibility const $family: $crate::Family =
                $crate::Family::declare($template, $crate::Fidelity::$fidelity, $meaning);
        )*
        $(#[$attribute])*
        $visibility const $all: &[$crate::Family] = &[$($family),*];
    };
}
