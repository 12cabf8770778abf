//! A damaged profile with a correct checksum is refused, or else can be shown in every format.

#![no_main]

use std::io::sink;
use std::sync::LazyLock;

use stoker::{Config, Engine, Module};
use stoker_fuzz::support::{Guest, json};
use stoker_fuzz::{Edit, SAMPLE, assert_printable, edited};
use stoker_report::{Diff, Profile, Report, SourceFiles, Style};

/// The magic and the version, then the length and the hash of the body.
const PREFIX_SIZE: usize = 20;
const HEADER_SIZE: usize = 60;
const STYLE: Style = Style::new(10, false);

static ORIGINAL: LazyLock<(Profile, Module)> = LazyLock::new(|| {
    let mut guest = Guest::new(Config::new().profile(true).stacks(true), SAMPLE);
    guest.fail("main", ());
    (guest.profile(), Module::new(&Engine::default(), SAMPLE).unwrap())
});

libfuzzer_sys::fuzz_target!(|edits: Vec<Edit<'_>>| {
    let (original, module) = &*ORIGINAL;
    let file = original.to_bytes();
    let body = edited(&file[HEADER_SIZE..], &edits);
    let (length, hash) = ((body.len() as u64).to_le_bytes(), blake3::hash(&body));
    let sealed = [&file[..PREFIX_SIZE], &length, hash.as_bytes(), &body];
    match Profile::from_bytes(&sealed.concat()) {
        Ok(profile) => show(profile, original, module),
        Err(error) => assert!(!edits.is_empty(), "{error}"),
    }
});

fn show(mut profile: Profile, original: &Profile, module: &Module) {
    assert_eq!(Profile::from_bytes(&profile.to_bytes()).unwrap(), profile);
    serde_json::from_str::<serde_json::Value>(&json(&profile)).unwrap();

    let (mut report, mut text) = (Report::new(&profile, SourceFiles::here()), Vec::new());
    if profile.modules.first().is_some_and(|info| info.describes(module.parsed())) {
        report.attach(0, module.parsed());
    }
    report.write_summary(&mut text, STYLE).unwrap();
    report.write_functions(&mut text, &report.find_functions("*"), true, STYLE).unwrap();
    report.write_callgrind(&mut text).unwrap();
    report.write_lcov(&mut text).unwrap();
    report.write_folded(&mut text).unwrap();
    report.write_open_metrics(&mut text).unwrap();
    report.write_csv(&mut sink()).unwrap();
    report.write_pprof(&mut sink()).unwrap();
    report.write_html(&mut sink()).unwrap();
    drop(report);

    let diff = Diff::new(original, &profile, None);
    diff.write_text(&mut text, STYLE).unwrap();
    diff.write_markdown(&mut text, STYLE.top).unwrap();
    assert_printable(str::from_utf8(&text).unwrap());
    if profile.merge(original.clone()).is_ok() {
        Profile::from_bytes(&profile.to_bytes()).unwrap();
    }
}
