//! A map that refers to more sources than it lists.
//!
//! A package may cut the system's sources from anywhere in the list, and leave the segments as they were. A segment's index is
//! then too high by the number that were cut before it, and only the sources' text in the map can tell how many that is.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use oxc_sourcemap::{JSONSourceMap, SourceMap};

/// Fewer positions than this often fit another file's text by chance.
const MIN_POSITIONS: usize = 16;
/// How many sources are tried for an index, which keeps the time linear.
const MAX_CANDIDATES: usize = 32;

/// The map, with `null` after the sources that it lists.
pub(super) fn decode(json: &str) -> Option<SourceMap<'static>> {
    let mut map: JSONSourceMap = serde_json::from_str(json).ok()?;
    // Each source was listed for the sake of a segment.
    map.sources.resize(map.sources.len() + map.mappings.split(',').count(), None);
    SourceMap::from_json(map).ok()
}

/// The place in the list of each index for which that is sure.
pub(super) fn places(map: &SourceMap<'_>) -> HashMap<u32, u32> {
    let mut positions: BTreeMap<u32, BTreeSet<(usize, usize)>> = BTreeMap::new();
    for token in map.get_tokens() {
        if let Some(index) = token.get_source_id() {
            positions.entry(index).or_default().insert((token.get_src_line() as usize, token.get_src_col() as usize));
        }
    }
    let line_lengths = |text: Option<&str>| Vec::from_iter(text.unwrap_or_default().lines().map(str::len));
    let texts: Vec<_> = map.get_source_contents().map(line_lengths).collect();

    let (mut places, mut next) = (HashMap::new(), 0);
    for (index, positions) in positions.into_iter().filter(|it| it.1.len() >= MIN_POSITIONS) {
        let fits = |&place: &u32| {
            let lengths = texts.get(place as usize).map_or(&[][..], Vec::as_slice);
            positions.iter().all(|&(line, column)| lengths.get(line).is_some_and(|&length| column < length))
        };
        let [place] = Vec::from_iter((next..=index).take(MAX_CANDIDATES).filter(fits))[..] else { continue };
        if place == index {
            // Nothing was cut before it.
            places.extend((next..index).map(|earlier| (earlier, earlier)));
        }
        places.insert(index, place);
        next = place + 1;
    }
    places
}
