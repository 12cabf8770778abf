//! Finding an import or an export whose name may end with a version.

use std::collections::BTreeMap;
use std::ops::Bound;

use semver::Version;

pub(super) type Names<T> = BTreeMap<Box<str>, T>;

/// The entry with exactly that name, or else the newest whose version is compatible with its.
pub(super) fn find<'a, T>(names: &'a Names<T>, name: &str) -> Option<(&'a str, &'a T)> {
    let found = names.get_key_value(name).or_else(|| {
        let (stem, wanted) = name.split_at(name.find('@')? + 1);
        let wanted = Version::parse(wanted).ok()?;
        let from_stem = names.range::<str, _>((Bound::Included(stem), Bound::Unbounded));
        let versions = from_stem.map_while(|entry| Some((entry.0.strip_prefix(stem)?, entry)));
        let versions = versions.filter_map(|(version, entry)| Some((Version::parse(version).ok()?, entry)));
        let newest = versions.filter(|(version, _)| are_compatible(version, &wanted)).max_by(|a, b| a.0.cmp(&b.0));
        Some(newest?.1)
    });
    found.map(|(name, item)| (&**name, item))
}

/// Older or newer makes no difference: whatever is used is checked against its type anyway.
fn are_compatible(a: &Version, b: &Version) -> bool {
    let track = |version: &Version| match (version.major, version.minor) {
        (0, 0) => (0, 0, version.patch),
        (0, minor) => (0, minor, 0),
        (major, _) => (major, 0, 0),
    };
    a.pre.is_empty() && b.pre.is_empty() && track(a) == track(b)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_exact_name_comes_before_the_newest_of_its_track() {
        let defined = ["a@0.0.1", "a@0.2.9", "a@0.2.10", "a@0.2.11-rc", "a@0.3.0", "a@1.2.0", "ab@2.0.0", "b"];
        let names = defined.into_iter().map(|name| (name.into(), ())).collect();
        let cases = [
            ("a@0.2.9", Some("a@0.2.9")),
            ("a@0.2.0", Some("a@0.2.10")),
            ("a@0.2.99", Some("a@0.2.10")),
            ("a@1.0.0", Some("a@1.2.0")),
            ("a@0.0.2", None),
            ("a@0.2.0-rc", None),
            ("a@2.0.0", None),
            ("a", None),
            ("b@1.0.0", None),
        ];
        for (wanted, found) in cases {
            assert_eq!(super::find(&names, wanted).map(|it| it.0), found, "{wanted}");
        }
    }
}
