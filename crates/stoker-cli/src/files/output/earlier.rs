//! Telling an earlier output, which may be replaced, from a file that a program may need.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use stoker_rewrite::Counts;

use crate::files::inputs;

/// How a trace begins, and then the counters in each of their formats.
const BEGINNINGS: [&str; 6] = [
    "{\"displayTimeUnit\"",
    "Static counters\n",
    "Dynamic counters\n",
    "{\n  \"static\"",
    "# HELP stoker_",
    "# TYPE stoker_",
];

/// Whether there is a file here, with something in it that no run of Stoker wrote.
pub fn is_foreign(path: &Path) -> bool {
    let has_contents = path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    // A damaged profile is known by its name.
    has_contents
        && path.extension().is_none_or(|it| it != "profile")
        && !inputs::is_profile(path)
        && !begins_as_output(path)
}

fn begins_as_output(path: &Path) -> bool {
    let mut head = Vec::new();
    _ = File::open(path).and_then(|file| file.take(Counts::HEAD_SIZE).read_to_end(&mut head));
    let text = String::from_utf8_lossy(&head);
    let time = text.strip_prefix('[').and_then(|rest| rest.split_once(" ms] "));
    let is_log = time.is_some_and(|(time, _)| time.trim().parse::<f64>().is_ok());
    is_log || Counts::begin(&head) || BEGINNINGS.iter().any(|beginning| text.starts_with(beginning))
}
