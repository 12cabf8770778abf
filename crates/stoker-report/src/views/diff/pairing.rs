//! Finding the same function in two builds.

use std::collections::{BTreeMap, HashMap};

use crate::{FunctionProfile, Profile};

/// The indices of an array that has something of each profile.
pub(super) const OLD: usize = 0;
pub(super) const NEW: usize = 1;

/// What is taken for one function.
pub(super) struct Pair<'a> {
    /// What a pattern is matched against.
    pub name: String,
    /// Its module's name, unless that is the main one.
    pub module: Option<&'a str>,
    /// What a reader is shown.
    pub label: String,
    /// Its copies that ran, in each profile.
    pub copies: [Vec<&'a FunctionProfile>; 2],
}

/// Functions that share a name, such as the copies of a generic one, are taken together.
///
/// `func[N]` says nothing once indices have moved. So a nameless function is paired with one of the same shape, if each
/// profile has just one, and by its index only failing that.
pub(super) fn pair<'a>(old: &'a Profile, new: &'a Profile) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    let mut shapes: HashMap<_, [Vec<&FunctionProfile>; 2]> = HashMap::new();
    let mut by_name = Vec::new();
    for (side, profile) in [(OLD, old), (NEW, new)] {
        for function in &profile.functions {
            match function.name == format!("func[{}]", function.id.index) {
                true => shapes.entry(shape(profile, function)).or_default()[side].push(function),
                false => by_name.push((side, profile, function)),
            }
        }
    }
    for [olds, news] in shapes.into_values() {
        if let ([was], [is]) = (&olds[..], &news[..]) {
            let moved = if was.name == is.name { String::new() } else { format!(", was {}", was.name) };
            let label = format!("{}{moved}", new.label(is.id));
            pairs.push(Pair { name: is.name.clone(), module: new.qualifier(is.id), label, copies: [olds, news] });
        } else {
            by_name.extend(olds.into_iter().map(|it| (OLD, old, it)).chain(news.into_iter().map(|it| (NEW, new, it))));
        }
    }

    let mut names: BTreeMap<_, [Vec<&FunctionProfile>; 2]> = BTreeMap::new();
    for (side, profile, function) in by_name {
        names.entry((stable_name(&function.name), profile.qualifier(function.id))).or_default()[side].push(function);
    }
    for ((name, module), copies) in names {
        pairs.push(Pair { label: label(&name, module), name, module, copies });
    }
    pairs.sort_by(|a, b| a.label.cmp(&b.label));
    pairs
}

/// What a reader is shown for a name in a module that may not be the main one.
pub(super) fn label(name: &str, module: Option<&str>) -> String {
    module.map_or_else(|| name.into(), |module| format!("{name} [{module}]"))
}

fn shape<'a>(profile: &'a Profile, function: &FunctionProfile) -> (Option<&'a str>, Vec<u32>, usize) {
    (
        profile.qualifier(function.id),
        function.blocks.iter().map(|block| block.length).collect(),
        function.call_sites.len(),
    )
}

/// A name without the numbers that a build adds: LLVM's suffixes, and the hashes of Rust's crates. Demangling has already
/// taken the hash from the end of a Rust symbol.
pub(super) fn stable_name(mut name: &str) -> String {
    let is_serial = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    name = [" (.", " [clone .", ".llvm."].iter().fold(name, |name, mark| name.split_once(mark).map_or(name, |it| it.0));
    while let Some((stem, _)) = name.rsplit_once('.').filter(|(stem, suffix)| !stem.is_empty() && is_serial(suffix)) {
        name = stem;
    }

    let is_hash = |text: &str| (8..=16).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut parts = name.split('[');
    let mut stable = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(']') {
            Some((hash, rest)) if is_hash(hash) => stable.push_str(rest),
            _ => stable.extend(["[", part]),
        }
    }
    stable
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_build_leaves_no_mark_on_a_name() {
        for (name, stable) in [
            ("parse.llvm.123456", "parse"),
            ("helper.17.2", "helper"),
            ("area(int) (.llvm.9)", "area(int)"),
            ("<app[3c1c0e0f5a]::Grid as core[77aa88bb99]::Drop>::drop", "<app::Grid as core::Drop>::drop"),
            ("sum(int[12])", "sum(int[12])"),
            ("runtime.memmove", "runtime.memmove"),
        ] {
            assert_eq!(super::stable_name(name), stable);
        }
    }
}
