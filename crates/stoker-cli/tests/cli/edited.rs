//! Counts are shown only beside the text that was compiled.

use crate::consumers::installed;
use crate::support::Folder;

const WORDS: &str = include_str!("../../../../examples/words.c");

/// Another text, in which every line is where it was.
fn reworded() -> String {
    WORDS.replace("the hot line", "the hot loop")
}

fn with_lines_added() -> String {
    format!("// Three\n// more\n// lines.\n{WORDS}")
}

#[track_caller]
fn assert_shown(folder: &Folder, options: &str) {
    let text = folder.text(&format!("report --function same {options}"));
    assert!(text.contains("23    while (*a && *a == *b) { // the hot line") && !text.contains("changed"), "{text}");
}

#[track_caller]
fn assert_left_out(folder: &Folder, options: &str, when: &str) {
    let text = folder.text(&format!("report --function same {options}"));
    assert!(text.contains("i32.load8_u") && !text.contains("the hot"), "{text}");
    assert!(text.contains(&format!("words.c changed {when}")), "{text}");
    folder.stoker(&format!("report --format lcov {options}")).status(0).prints("").says(&[when]);
}

#[test]
fn no_view_puts_the_counts_beside_an_edited_text() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.stoker("profile app.wasm").status(0);
    for same in [WORDS.into(), format!("\u{feff}{}", WORDS.replace('\n', "\r\n"))] {
        folder.write("words.c", same);
        assert_shown(&folder, "");
    }
    for edited in [with_lines_added(), reworded()] {
        folder.write("words.c", edited);
        assert_left_out(&folder, "", "since the profile was made");
    }
    assert!(folder.text("report").contains("words.c changed"));
    folder.stoker("report --format csv").status(0).says(&["words.c changed"]);
    let callgrind = folder.text("report --format callgrind");
    assert!(callgrind.contains(") words.c (before it was edited)\n") && !callgrind.contains("words.c\n"));

    folder.write("old/words.c", WORDS);
    assert_shown(&folder, &format!("--remap {}=old", folder.path("").canonicalize().unwrap().display()));
}

#[test]
fn an_edit_before_the_profile_is_noticed() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.write("words.c", with_lines_added());
    folder.stoker("profile app.wasm").status(0).says(&["words.c changed since the module was built"]);
    assert_left_out(&folder, "", "since the module was built");

    // A checksum notices any edit, and outranks the text that the profile saw.
    folder.write("words.c", WORDS);
    folder.tool("clang --target=wasm32-wasi -gdwarf-5 words.c -o app.wasm").status(0);
    folder.write("words.c", reworded());
    folder.stoker("profile app.wasm").status(0);
    assert_left_out(&folder, "", "since the module was built");
    folder.write("words.c", WORDS.replace('\n', "\r\n"));
    assert_shown(&folder, "");
}

#[test]
fn a_profile_that_saw_no_source_still_notices_lines_that_have_moved() {
    if !installed(&["clang"]) {
        return;
    }
    let (built, elsewhere) = (Folder::with_words(), Folder::new());
    elsewhere.write("app.wasm", built.read("app.wasm"));
    built.write("notes.txt", "");
    built.tool("ln -sf notes.txt words.c").status(0);
    elsewhere.stoker("profile app.wasm").status(0);
    let profile = stoker::Profile::load(elsewhere.path("stoker.profile")).unwrap();
    let is_hashed = profile.source_paths().any(|path| path.ends_with("words.c"));
    assert!(!is_hashed, "outside the current folder, only what has the name of source is read");
    built.tool("rm words.c").status(0);
    built.write("words.c", WORDS);

    let root = format!("--source-root {}", built.path("").display());
    assert_shown(&elsewhere, &root);
    built.write("words.c", with_lines_added());
    assert_left_out(&elsewhere, &root, "since the module was built");
}

#[test]
fn a_merge_keeps_the_text_that_its_runs_saw() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.stoker("profile -o before app.wasm").status(0);
    std::fs::remove_file(folder.path("words.c")).unwrap();
    folder.stoker("profile -o without app.wasm").status(0);
    folder.write("words.c", reworded());
    folder.stoker("profile -o after app.wasm").status(0);

    folder.stoker("merge -o stoker.profile without before before").status(0);
    assert_left_out(&folder, "", "since the profile was made");
    folder.stoker("merge -o mixed before after after").status(0);
    assert_left_out(&folder, "mixed", "between the runs that were merged");
    folder.write("words.c", WORDS);
    assert_shown(&folder, "");
}

#[test]
fn a_file_that_cannot_be_read_is_not_called_missing() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    std::fs::File::create(folder.path("words.c")).unwrap().set_len(33 << 20).unwrap();
    folder.stoker("profile app.wasm").status(0);
    assert!(
        folder.text("report --function same").contains("cannot read words.c: a source file may have at most 32 MiB")
    );
}

#[test]
fn source_outside_the_folder_of_the_run_is_known_too() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.write("build/.keep", "");
    folder.prepare("profile -o ../stoker.profile ../app.wasm").current_dir(folder.path("build")).assert().success();
    assert_shown(&folder, "");
    folder.write("words.c", reworded());
    assert_left_out(&folder, "", "since the profile was made");
}

#[test]
fn functions_that_changed_places_before_the_profile_are_noticed() {
    if !installed(&["clang"]) {
        return;
    }
    let function = |name: &str| format!("int {name}(int n) {{\n  return n + 1;\n}}\n");
    let text = |first, second| function(first) + &function(second) + "int main(void) { return warm(-1); }\n";
    let folder = Folder::new();
    folder.write("m.c", text("warm", "cold"));
    folder.tool("clang --target=wasm32-wasi -g m.c -o app.wasm").status(0);
    folder.tool("touch -d yesterday app.wasm").status(0);
    for (text, is_shown) in [(text("warm", "cold"), true), (text("cold", "warm"), false)] {
        folder.write("m.c", text);
        folder.stoker("profile app.wasm").status(0);
        assert_eq!(folder.text("report --function warm").contains("return n + 1"), is_shown);
    }
}

#[test]
fn an_instrumented_modules_counts_know_their_text() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.stoker("instrument app.wasm -o counting.wasm").status(0);
    folder.stoker("run --dir . counting.wasm").status(0);
    assert_shown(&folder, "");
    folder.write("words.c", reworded());
    assert_left_out(&folder, "", "since the profile was made");
}
