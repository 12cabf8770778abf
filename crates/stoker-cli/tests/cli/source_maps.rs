//! Lines from source maps.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::consumers::{first_number, installed, line_with};
use crate::support::{Folder, TRAPPED};

/// Line 2 runs once, lines 3 and 4 in the loop, and line 6 only with an argument of 0.
const TEXT: &str =
    "fun sum(n) {\n  total = 0\n  repeat {\n    total += 1000\n  }\n  if (n == 0) total / n\n  return total\n}\n";

/// Each instruction, and the line at which the map has it. 0 is a segment without a source.
const CODE: [(&str, Option<u32>); 22] = [
    ("i32.const 0", Some(2)),
    ("local.set 1", Some(0)),
    ("loop", None),
    ("local.get 1", Some(4)),
    ("i32.const 1000", None),
    ("i32.add", None),
    ("local.set 1", Some(0)),
    ("local.get 1", Some(3)),
    ("i32.const 10000", None),
    ("i32.lt_u", None),
    ("br_if 0", Some(0)),
    ("end", None),
    ("local.get 0", None),
    ("i32.eqz", None),
    ("if", None),
    ("local.get 1", Some(6)),
    ("local.get 0", None),
    ("i32.div_u", None),
    ("drop", Some(0)),
    ("end", None),
    ("i32.const 123456", None),
    ("drop", None),
];

/// A number of a map's `mappings`.
fn vlq(number: i64) -> String {
    let digits = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (mut rest, mut text) = ((number.unsigned_abs() << 1 | u64::from(number < 0)) as usize, String::new());
    while rest >= 32 {
        text.push(digits[32 + rest % 32].into());
        rest /= 32;
    }
    text.push(digits[rest].into());
    text
}

/// Writes `app.wasm`, which names a map by `url`. Gives that map, with its offsets moved by `shift`.
fn build(folder: &Folder, url: &str, source: &str, shift: u32) -> Value {
    let body = CODE.map(|instr| instr.0).join(" ");
    let wasm = wat::parse_str(format!(r#"(module (func (export "sum") (param i32) (local i32) {body}))"#)).unwrap();
    folder.write("app.wasm", &wasm);
    folder.name_side_file("sourceMappingURL", url);

    let offsets = stoker_module::Module::parse(Box::new(wasm)).unwrap().straight_runs(0).concat();
    let (mut last_offset, mut last_line, mut segments) = (0, 1, Vec::new());
    for (offset, line) in offsets.into_iter().zip(CODE).filter_map(|(offset, instr)| Some((offset, instr.1?))) {
        let (offset, line) = (i64::from(offset + shift), i64::from(line));
        let mut segment = vlq(offset - std::mem::replace(&mut last_offset, offset));
        if line != 0 {
            segment += &format!("A{}A", vlq(line - std::mem::replace(&mut last_line, line)));
        }
        segments.push(segment);
    }
    json!({"version": 3, "sources": [source], "names": [], "mappings": segments.join(",")})
}

/// What the lines of `sum(1)` did. Nothing that ran has the line of the division, though no line comes after that.
fn expected() -> BTreeMap<u32, u64> {
    [(2, 1), (3, 10), (4, 10), (6, 0)].into()
}

#[test]
fn each_toolchains_way_of_naming_files_is_followed() {
    let folder = Folder::new();
    folder.write("src/my sum.kt", TEXT);
    let absolute = format!("file://{}/my%20sum.kt", folder.path("src").display());
    for (url, path, root, source) in [
        // Emscripten and Kotlin: from the map's folder.
        ("maps/app.wasm.map", "maps/app.wasm.map", "", "../src/my sum.kt"),
        // Emscripten with --source-map-base.
        ("http://localhost:8000/out/served.map", "served.map", "", "src/my sum.kt"),
        // Dart.
        ("app.wasm.map", "app.wasm.map", "", &absolute),
        // AssemblyScript: from where it ran, under a root that is not there.
        ("./maps/asc.map", "maps/asc.map", "./app", "src/my sum.kt"),
        ("root.map", "root.map", "src/", "my sum.kt"),
    ] {
        let mut map = build(&folder, url, source, 0);
        map["sourceRoot"] = root.into();
        map["sources"].as_array_mut().unwrap().push(Value::Null);
        folder.write(path, format!("\u{feff}{map:#}\n").replace('\n', "\r\n"));
        folder.stoker("profile --invoke sum app.wasm 1").status(0).says(&["my sum.kt:4  sum"]);
        assert_eq!(folder.executions("src/my sum.kt", ""), expected(), "{url}");
        folder.stoker("run --invoke sum app.wasm 0").status(TRAPPED).says(&["sum at src/my sum.kt:6:1\n"]);
    }
}

#[test]
fn a_map_may_be_in_its_url() {
    let folder = Folder::new();
    folder.write("sum.kt", TEXT);
    folder.write("app.map", build(&folder, "", "sum.kt", 0).to_string());
    let encoded = folder.tool("base64 --wrap=0 app.map").status(0).stdout;
    build(&folder, &format!("data:application/json;charset=utf-8;base64,{encoded}"), "", 0);
    folder.stoker("profile --invoke sum app.wasm 1").status(0);
    assert_eq!(folder.executions("sum.kt", ""), expected());
}

#[test]
fn a_map_that_cannot_be_used_is_named_and_the_counts_stay() {
    let folder = Folder::new();
    folder.write("sum.kt", TEXT);
    let [map, shifted, beyond] = [0, 1, 500].map(|shift| build(&folder, "app.map", "sum.kt", shift).to_string());
    let check = |problem: &str| {
        let ran = folder.stoker("profile --invoke sum app.wasm 1").status(0);
        assert!(!ran.says(&["sum", "the source map app.map", problem]).stderr.contains("sum.kt"));
        assert_eq!(folder.total(), 87);
        folder.stoker("run --invoke sum app.wasm 0").status(TRAPPED).says(&["  sum\n", "app.map", problem]);
    };
    check("was not found at app.map or beside app.wasm");
    for (contents, problem) in [
        (&map[..map.len() / 2], "is damaged"),
        (&map.replace(r#"s":""#, r#"s":"*"#), "is damaged"),
        ("", "is damaged"),
        (r#"{"version":3,"sources":[],"names":[],"mappings":""}"#, "has no lines for the code"),
        (&shifted, "another build"),
        (&beyond, "another build"),
        (r#"{"version":3,"sources":["a.js"],"names":[],"mappings":"AAAA;AACA"}"#, "another build"),
    ] {
        folder.write("app.map", contents);
        check(problem);
    }
}

#[test]
fn a_long_url_is_shortened_in_its_note() {
    let folder = Folder::new();
    build(&folder, &format!("{}.map", "é".repeat(5000)), "sum.kt", 0);
    let ran = folder.stoker("run --invoke sum app.wasm 0").status(TRAPPED).says(&["é…é", "é.map was not found"]);
    assert!(ran.stderr.chars().count() < 1000, "{ran:?}");
}

#[test]
fn sources_that_were_cut_from_a_map_give_their_lines_to_no_other() {
    // Each index has 20 instructions, on 20 lines of its own. The list has lost the second source and the last.
    let folder = Folder::new();
    let wasm =
        wat::parse_str(format!(r#"(module (func (export "_start") {}))"#, "i32.const 0 drop ".repeat(40))).unwrap();
    folder.write("app.wasm", &wasm);
    folder.name_side_file("sourceMappingURL", "app.map");
    let first = stoker_module::Module::parse(Box::new(wasm)).unwrap().straight_runs(0)[0][0];
    let step = |instr: i64| format!(",{}{}CA", vlq(1 + instr % 2), vlq((instr % 20 == 0).into()));
    let mappings = format!("{}AAA{}", vlq(first.into()), String::from_iter((1..80).map(step)));
    let texts = [0, 40].map(|blank| "\n".repeat(blank) + &"code\n".repeat(20));
    folder.write("a.c", &texts[0]);
    folder.write("c.c", &texts[1]);
    let mut map = json!({"version": 3, "sources": ["a.c", "c.c"], "names": [], "mappings": mappings});
    folder.write("app.map", map.to_string());
    folder.stoker("profile app.wasm").status(0).says(&["app.map is damaged"]);

    map["sourcesContent"] = json!(texts);
    folder.write("app.map", map.to_string());
    folder.stoker("profile app.wasm").status(0).says(&["app.map: it refers to sources that it does not list"]);
    for (file, lines) in [("a.c", 1..=20), ("c.c", 41..=60)] {
        assert_eq!(folder.executions(file, ""), lines.map(|line| (line, 1)).collect());
    }
}

#[test]
fn a_map_leads_to_no_file_outside_the_roots() {
    let (folder, outside) = (Folder::new(), Folder::new());
    outside.write("sum.kt", TEXT);
    let map = build(&folder, "app.map", outside.path("sum.kt").to_str().unwrap(), 0).to_string();
    folder.write("app.map", &map);
    folder.stoker("profile --invoke sum app.wasm 1").status(0);
    let root = format!("--source-root {}", outside.path("").display());
    assert!(!folder.text("report --function sum").contains("total += 1000"));
    assert!(folder.text(&format!("report --function sum {root}")).contains("total += 1000"));

    fs::remove_file(folder.path("app.map")).unwrap();
    outside.write("app.map", &map);
    build(&folder, outside.path("app.map").to_str().unwrap(), "", 0);
    let ran = folder.stoker("profile --invoke sum app.wasm 1").status(0).says(&["app.map was not found"]);
    assert!(!ran.stderr.contains("sum.kt"), "{ran:?}");
    assert_eq!(folder.executions("sum.kt", &root), expected());
}

#[test]
fn the_text_in_a_map_shows_up_an_edit_from_before_the_profile() {
    let folder = Folder::new();
    let mut map = build(&folder, "app.map", "sum.kt", 0);
    map["sourcesContent"] = json!([TEXT]);
    folder.write("app.map", map.to_string());
    folder.write("sum.kt", TEXT.replace('\n', "\r\n"));
    folder.stoker("profile --invoke sum app.wasm 1").status(0);
    assert_eq!(folder.executions("sum.kt", ""), expected());

    folder.write("sum.kt", TEXT.replace("1000", "2000"));
    folder.stoker("profile --invoke sum app.wasm 1").status(0).says(&["sum.kt changed since the module was built"]);
}

#[test]
fn all_of_an_assemblyscript_loop_is_on_its_lines() {
    if !installed(&["asc"]) {
        return;
    }
    let folder = Folder::new();
    let source = "export function run(n: i32): i32 {\n  let seen = new Array<i32>(8), x = 1;\n  \
        while (n-- > 0)\n    x = x * 31 + n;\n  return x + seen.length;\n}\n";
    folder.write("assembly/index.ts", source);
    for level in ["--debug", "-O3"] {
        folder.tool(&format!("asc assembly/index.ts -o build/app.wasm --sourceMap {level}")).status(0);
        let summary = folder.stoker("profile --unknown-imports trap --invoke run build/app.wasm 100000").status(0);
        let on_lines = ["index.ts:3", "index.ts:4"].map(|line| first_number(line_with(&summary.stderr, line)));
        assert!(on_lines.iter().sum::<u64>() > folder.total() / 100 * 99, "{summary:?}");
        let executions = folder.executions("assembly/index.ts", "");
        assert_eq!([3, 4, 5].map(|line| executions[&line]), [100_001, 100_000, 1], "{level}");
        assert!(line_with(&folder.text("report --format lcov"), "FNDA:1,").ends_with("run"));
    }
}
