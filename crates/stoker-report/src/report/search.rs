//! Finding the functions that a user means.

use std::collections::BTreeSet;
use std::rc::Rc;

use stoker_counters::Pattern;
use stoker_module::Module;

use super::{Excerpt, Traced};
use crate::{FunctionId, MAIN_MODULE, Report, costliest, summed};

/// What [`Report::find_functions`] found.
#[derive(Debug)]
pub struct Found {
    /// Functions of the modules, the costliest first.
    pub functions: Vec<FunctionId>,
    /// If these are only the functions that something was inlined into, the names of what was.
    pub(crate) inlined: Option<BTreeSet<Rc<str>>>,
}

impl Found {
    pub(crate) fn wants<Line>(&self, excerpt: &Excerpt<Line>) -> bool {
        self.inlined.as_ref().is_none_or(|names| names.contains(&excerpt.function))
    }
}

impl Report<'_> {
    /// The functions that some text picks, of those that ran or, for time and bytes, those that are in a trace.
    ///
    /// It picks those with exactly that name, or that `func[N]` index; failing that, those that it matches as a pattern;
    /// and failing that, those whose names contain it. If there are still none, it picks in the same way among the functions
    /// that DWARF says were inlined. Text that ends with a module's name, as `malloc [libc.so]` does, picks only in that module.
    pub fn find_functions(&self, text: &str) -> Found {
        let module_names = self.profile.modules.iter().map(|module| module.name().unwrap_or(MAIN_MODULE));
        let scope = (0..).zip(module_names).find_map(|(number, name)| Some((number, within_module(text, name)?)));
        let text = scope.map_or(text, |(_, text)| text);
        let is_in_scope = |id: FunctionId| scope.is_none_or(|(module, _)| module == id.module);

        let traced = self.traced();
        let mut functions: Vec<_> = match &traced {
            Some(traced) => traced.functions().map(|(routine, id)| (id, traced.inclusive[routine])).collect(),
            None => self.profile.functions.iter().map(|function| (function.id, self.inclusive(function))).collect(),
        };
        functions.retain(|&(id, _)| is_in_scope(id));
        let is_indexed = |id: FunctionId| format!("func[{}]", id.index) == text;
        let names = match functions.iter().any(|function| is_indexed(function.0)) {
            true => BTreeSet::new(),
            false => pick(text, functions.iter().map(|function| self.profile.name(function.0)).collect()),
        };
        let mut found = functions;
        found.retain(|&(id, _)| is_indexed(id) || names.contains(&self.profile.name(id)));
        found.sort_by_key(|&(id, cost)| (std::cmp::Reverse(cost), id));
        if !found.is_empty() {
            return Found { functions: found.iter().map(|function| function.0).collect(), inlined: None };
        }
        let mut inlined = traced.map_or_else(|| self.inlined(), |traced| traced.inlined());
        inlined.retain(|&(caller, ..)| is_in_scope(caller));
        Found::among_inlined(text, &inlined)
    }

    /// The functions of the modules at hand that never ran, with their names.
    pub(crate) fn idle_functions(&self) -> impl Iterator<Item = (FunctionId, String)> {
        let modules = (0..).zip(&self.modules).filter_map(|(index, attached)| Some((index, attached.as_ref()?.module)));
        modules.flat_map(move |(number, module)| {
            let ids = module.defined_functions().map(move |index| FunctionId { module: number, index });
            ids.filter(|&id| self.profile.function(id).is_none()).map(|id| (id, module.function_name(id.index)))
        })
    }

    fn inlined(&self) -> Vec<Inlined> {
        let mut inlined = Vec::new();
        for caller in &self.profile.functions {
            let excerpts = self.code_with_lines(caller.id).into_iter().flat_map(|code| code.excerpts());
            let ran = excerpts.filter(|excerpt| excerpt.is_inlined && excerpt.instructions() != 0);
            inlined.extend(ran.map(|excerpt| (caller.id, excerpt.instructions(), excerpt.function)));
        }
        inlined
    }
}

/// A function, and the cost and the name of one that was inlined into it.
type Inlined = (FunctionId, u64, Rc<str>);

impl Traced<'_, '_> {
    fn inlined(&self) -> Vec<Inlined> {
        let of_function = |(routine, caller)| {
            let inlined = self.excerpts(routine, None).0.into_iter().filter(|excerpt| excerpt.is_inlined);
            inlined.map(move |excerpt| (caller, excerpt.cost(), excerpt.function))
        };
        self.functions().flat_map(of_function).collect()
    }
}

impl Found {
    fn among_inlined(text: &str, inlined: &[Inlined]) -> Self {
        let names = pick(text, inlined.iter().map(|(.., name)| name.clone()).collect());
        let costs = inlined.iter().filter(|(.., name)| names.contains(name)).map(|&(caller, cost, _)| (caller, cost));
        let functions = costliest(summed(costs), usize::MAX).into_iter().map(|(caller, _)| caller).collect();
        Self { functions, inlined: Some(names) }
    }
}

/// The rest of some text that ends with a module's name, as a function's label does.
pub(crate) fn within_module<'a>(text: &'a str, module: &str) -> Option<&'a str> {
    text.strip_suffix(']')?.strip_suffix(module)?.strip_suffix(" [")
}

/// The functions of a module that have `text` as their name, or failing that match it as a pattern, in order. The text may end
/// with the module's name in its component.
pub fn functions_matching(module: &Module, text: &str) -> Vec<u32> {
    let text = module.name_in_component().and_then(|name| within_module(text, name)).unwrap_or(text);
    let names: Vec<String> = module.defined_functions().map(|function| module.function_name(function)).collect();
    let picked = matching(text, &names);
    let functions = module.defined_functions().zip(&names).filter(|(_, name)| picked.contains(name.as_str()));
    functions.map(|(function, _)| function).collect()
}

/// The names that are `text`, or failing that those that it matches as a pattern.
///
/// C++ and Rust put `*`, `,` and brackets in their names, so text that is no pattern, or matches nothing as one, is no error.
pub(crate) fn matching<N: AsRef<str> + Clone + Ord>(text: &str, names: &[N]) -> BTreeSet<N> {
    let exact = those(names, |name| name == text);
    match text.parse::<Pattern>() {
        Ok(pattern) if exact.is_empty() => those(names, |name| pattern.matches(name)),
        _ => exact,
    }
}

/// The [`matching`] names, or failing that those that contain `text`. That suits a reader, but a budget would then pass on
/// `parse_args` once `parse` was inlined.
fn pick<N: AsRef<str> + Clone + Ord>(text: &str, names: Vec<N>) -> BTreeSet<N> {
    let matches = matching(text, &names);
    if matches.is_empty() { those(&names, |name| name.contains(text)) } else { matches }
}

fn those<N: AsRef<str> + Clone + Ord>(names: &[N], rule: impl Fn(&str) -> bool) -> BTreeSet<N> {
    names.iter().filter(|name| rule(name.as_ref())).cloned().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_comes_before_a_pattern_and_a_pattern_before_a_part() {
        let names = ["find", "find(char*)", "find(char, int*)", "map<int, char>::at", "operator[]"];
        for (text, expected) in [
            ("find", &[0][..]),
            ("find(char*)", &[1]),
            ("find(*", &[1, 2]),
            ("f[h-j]n?|map*", &[0, 3]),
            ("^find*", &[3, 4]),
            ("int, char", &[3]),
            ("r[]", &[4]),
            ("Find", &[]),
        ] {
            assert!(super::pick(text, names.to_vec()).into_iter().eq(expected.iter().map(|&it| names[it])), "{text}");
        }
    }
}
