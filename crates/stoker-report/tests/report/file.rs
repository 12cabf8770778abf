//! The profile file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use proptest::prelude::*;
use stoker_report::{Ending, Profile, ReadError};

use crate::support::{json, json_text, sample, text};

const VERSION_1: &[u8] = include_bytes!("samples/version-1.bin");
const HEADER_SIZE: usize = 60;

fn refusal(file: &[u8]) -> String {
    Profile::from_bytes(file).unwrap_err().to_string()
}

/// A file with a correct header, as the format's page describes it.
fn seal(body: &[u8]) -> Vec<u8> {
    let length = (body.len() as u64).to_le_bytes();
    [b"\x89stoker-profile\n\x01\0\0\0", &length[..], blake3::hash(body).as_bytes(), body].concat()
}

fn section(number: u8, contents: &[u8]) -> Vec<u8> {
    [&[number], &(contents.len() as u64).to_le_bytes()[..], contents].concat()
}

/// The sample stands for the files that users keep, so it is never regenerated.
#[test]
fn version_1_is_still_read_and_written() {
    let profile = Profile::from_bytes(VERSION_1).unwrap();
    assert_eq!(json_text(&profile), include_str!("samples/version-1.json"));
    assert_eq!(profile.to_bytes(), VERSION_1);
    assert_eq!(seal(&VERSION_1[HEADER_SIZE..]), VERSION_1);
}

#[test]
fn endings_keep_their_numbers() {
    use Ending::*;
    let endings =
        [Returned, Exited(3), Trapped("t".into()), OutOfFuel, TimedOut, Interrupted, Failed("f".into()), Unknown];
    let mut profile = sample();
    for (number, ending) in (0..).zip(endings) {
        profile.run.ending = ending;
        let file = profile.to_bytes();
        assert_eq!(file[HEADER_SIZE + section(1, &[1]).len()], number);
        assert_eq!(Profile::from_bytes(&file).unwrap(), profile);
    }
}

#[test]
fn a_profile_survives_the_disk_with_a_path_that_is_not_text() {
    let mut profile = sample();
    profile.modules[0].path = OsStr::from_bytes(b"/demo/caf\xe9.wasm").into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, profile.to_bytes()).unwrap();
    assert_eq!(Profile::load(&file).unwrap(), profile);
}

#[test]
fn equal_runs_give_equal_files() {
    assert_eq!(sample().to_bytes(), sample().to_bytes());
}

#[test]
fn a_file_cut_anywhere_is_truncated() {
    for length in 1..VERSION_1.len() {
        assert_eq!(refusal(&VERSION_1[..length]), format!("the profile is truncated: it ends after {length} bytes"));
    }
}

#[test]
fn a_change_to_any_byte_is_noticed() {
    for at in 0..VERSION_1.len() {
        let mut file = VERSION_1.to_vec();
        file[at] ^= 1;
        let refusal = refusal(&file);
        assert!(at < HEADER_SIZE || refusal == "the profile is damaged: its checksum does not match", "{refusal}");
    }
    assert_eq!(refusal(&[VERSION_1, b"\n"].concat()), "the profile is damaged: other data follows its end");
}

#[test]
fn other_files_are_refused_for_what_they_are() {
    assert!(refusal(b"").contains("empty"));
    assert_eq!(refusal(b"{\"instructions\": 1}"), "not a Stoker profile");
    assert!(refusal(b"\0asm\x01\0\0\0").starts_with("a WebAssembly module"));
    assert!(refusal(b"\x89stoker-profile\n\x02\0\0\0").contains("newer Stoker: its format is version 2"));
    assert!(matches!(Profile::load("/dev/zero"), Err(ReadError::Foreign)));
    assert!(matches!(Profile::load(tempfile::tempdir().unwrap().path().join("absent")), Err(ReadError::Io(_))));
}

#[test]
fn unknown_sections_are_skipped() {
    let file = seal(&[&section(200, b"types at casts"), &VERSION_1[HEADER_SIZE..]].concat());
    assert_eq!(Profile::from_bytes(&file).unwrap(), Profile::from_bytes(VERSION_1).unwrap());
}

#[test]
fn bad_sections_are_refused() {
    assert!(refusal(&seal(&[])).ends_with("it has no Run section"));
    assert!(refusal(&seal(&section(1, &[1, 99]))).ends_with("its Run section is malformed"));
    assert!(refusal(&seal(&section(1, &[0; 8])[..12])).ends_with("a section runs past its end"));
    assert!(refusal(&seal(&VERSION_1[HEADER_SIZE..].repeat(2))).ends_with("a section is repeated"));
}

#[test]
fn broken_references_are_refused_and_harm_no_view() {
    let check = |damage: fn(&mut Profile), reason: &str| {
        let mut profile = sample();
        damage(&mut profile);
        assert_eq!(refusal(&profile.to_bytes()), format!("the profile is damaged: {reason}"));
        assert!(text(&profile, 9).contains("divide"));
        assert_eq!(json(&profile)["instructions"], sample().instructions());
    };
    check(|it| it.functions.reverse(), "its functions are out of order");
    check(|it| it.modules.clear(), "a function belongs to no module");
    check(|it| it.functions[0].call_sites[0].targets[0].function.module = 2, "a function belongs to no module");
    check(|it| it.stacks.as_mut().unwrap().contexts[0].parent = Some(2), "its calling contexts are not a tree");
    check(|it| it.stacks.as_mut().unwrap().contexts[1].parent = Some(1), "its calling contexts are not a tree");
    check(|it| it.stacks.as_mut().unwrap().contexts[2].parent = Some(7), "its calling contexts are not a tree");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_passes_the_checksum_is_refused_or_shown(
        edits in prop::collection::vec((HEADER_SIZE..VERSION_1.len(), any::<u8>()), 1..4),
    ) {
        let mut file = VERSION_1.to_vec();
        for (at, byte) in edits {
            file[at] = byte;
        }
        match Profile::from_bytes(&seal(&file[HEADER_SIZE..])) {
            Ok(profile) => {
                prop_assert!(!text(&profile, 9).contains(|c: char| c.is_control() && c != '\n'));
                prop_assert_eq!(json(&profile)["instructions"].as_u64(), Some(profile.instructions()));
            }
            Err(error) => prop_assert!(matches!(error, ReadError::Damaged(_))),
        }
    }
}
