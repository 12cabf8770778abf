//! The three formats, and tables.

use std::path::Path;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use serde_json::{Value, json};
use stoker_counters::Kind::{Dynamic, Static};
use stoker_counters::{Counters, Fidelity, Format, Options, Reportable, escape};

use crate::vm::{all, pattern};

fn counted(counts: &[(&str, i64)]) -> Counters {
    let counters = Counters::new(Options { static_counters: pattern("*"), histograms: pattern("*#*"), ..all() });
    counts.iter().for_each(|&(name, delta)| counters.add(Dynamic, name, Fidelity::FREE, delta).unwrap());
    counters
}

fn print(counters: &Counters, format: Format) -> String {
    counters.report().display(format).to_string()
}

struct Rows(String, Mutex<Vec<(String, i128)>>);

fn table(title: &str, rows: &[(&str, i128)]) -> Arc<Rows> {
    Arc::new(Rows(title.into(), Mutex::new(rows.iter().map(|&(label, count)| (label.into(), count)).collect())))
}

impl Reportable for Rows {
    fn title(&self) -> &str {
        &self.0
    }

    fn rows(&self) -> Vec<(String, i128)> {
        self.1.lock().unwrap().clone()
    }

    fn reset(&self) {
        self.1.lock().unwrap().clear();
    }
}

#[test]
fn text_is_a_tree_with_the_share_of_each_ancestor() {
    let counters = counted(&[("call/host/(w)", 25), ("call/host/(r)", 75), ("call/direct", 900), ("call/never", 0)]);
    counters.add(Static, "inline/accepted", Fidelity::FREE, 3).unwrap();
    counters.register(table("Samples", &[("main", 120), ("idle", -4)]));
    let expected = "\
Static counters
  3  inline/accepted

Dynamic counters
  1000                    call
   900   90.00%             call/direct
   100   10.00%             call/host
    75    7.50%   75.00%      call/host/(r)
    25    2.50%   25.00%      call/host/(w)

Samples
  120  main
   -4  idle
";
    assert_eq!(print(&counters, Format::Text), expected);
}

#[test]
fn shares_become_ratios_from_1_1_and_rows_sort_numerically() {
    let counters = counted(&[("a", 100), ("a:n=10", 110), ("a:n=9", 109), ("a:n=-2", -250), ("a:n=100", 1_500_000)]);
    let expected = "\
Dynamic counters
      100           a
     -250   -2.50     a:n=-2
      109  109.00%    a:n=9
      110    1.10     a:n=10
  1500000  1.50e4     a:n=100
";
    assert_eq!(print(&counters, Format::Text), expected);
}

#[test]
fn zero_rows_and_parents_that_repeat_their_child_are_hidden() {
    let counters =
        counted(&[("a/b/c", 5), ("a/b/d", 0), ("p", 1), ("p/q", 3), ("x/y:z", 2), ("z/up", 1), ("z/down", -1)]);
    let expected = "\
Dynamic counters
   5           a/b/c
   4           p
   3   75.00%    p/q
   2           x/y:z
  -1           z/down
   1           z/up
";
    assert_eq!(print(&counters, Format::Text), expected);
}

#[test]
fn buckets_are_shares_of_the_hits() {
    let counters = counted(&[("copy", 4), ("copy:#n", 100), ("copy:#n", 100), ("copy:#n", 100), ("copy:#n", 0)]);
    let expected = "\
Dynamic counters
    4                    copy
  300   75.00              copy:#n
    1            25.00%      copy:#n=0
    3            75.00%      copy:#n=96..127
";
    assert_eq!(print(&counters, Format::Text), expected);
}

#[test]
fn json_has_parents_and_zeros() {
    assert_eq!(print(&counted(&[]), Format::Json), "{\n  \"static\": {},\n  \"dynamic\": {}\n}\n");
    let counters = counted(&[("a/b", i64::MAX), ("a/c", 0), ("#n", -3)]);
    let dynamic = json!({"a": i64::MAX, "a/b": i64::MAX, "a/c": 0, "#n": -3, "#n=-3": 1});
    assert_eq!(print(&counters, Format::Json).parse::<Value>().unwrap(), json!({"static": {}, "dynamic": dynamic}));
}

#[test]
fn open_metrics_escapes_labels_and_ends_with_eof() {
    let counters = counted(&[("a/\"b\"\\\n", -2)]);
    counters.add(Static, "s", Fidelity::FREE, 1).unwrap();
    counters.register(table("Samples", &[("main", 120)]));
    let expected = r#"# HELP stoker_events Debug counters. A parent includes the children that roll up into it.
# TYPE stoker_events gauge
stoker_events{registry="static",name="s"} 1
stoker_events{registry="dynamic",name="a"} -2
stoker_events{registry="dynamic",name="a/\"b\"\\\\u{a}"} -2
# HELP stoker_table Rows of the tables registered for reporting.
# TYPE stoker_table gauge
stoker_table{table="Samples",row="main"} 120
# EOF
"#;
    assert_eq!(print(&counters, Format::OpenMetrics), expected);
}

#[test]
fn tables_merge_by_title_and_label_and_hear_of_resets() {
    let counters = Counters::default();
    counters.register(table("Samples", &[("main", 1), ("f", 2)]));
    counters.register(table("Samples", &[("g", 4), ("main", 8)]));
    assert_eq!(print(&counters, Format::Text), "Samples\n  9  main\n  2  f\n  4  g\n");
    let json: Value = print(&counters, Format::Json).parse().unwrap();
    assert_eq!(json["tables"], json!({"Samples": {"main": 9, "f": 2, "g": 4}}));
    counters.reset();
    assert_eq!(print(&counters, Format::Text), "");
}

#[test]
fn a_report_is_untouched_by_later_counting() {
    let counters = counted(&[("b", 1)]);
    let earlier = counters.report();
    for name in ["a", "b"] {
        counters.add(Dynamic, name, Fidelity::FREE, 2).unwrap();
    }
    assert!(earlier.counts(Dynamic).eq([("b", 1)]));
    assert!(counters.report().counts(Dynamic).eq([("a", 2), ("b", 3)]));
}

#[test]
fn the_extension_chooses_the_format() {
    let formats = ["c.json", "d/C.JSON", "c.prom", "c.txt", "json"].map(|path| Format::for_path(Path::new(path)));
    assert_eq!(formats, [Format::Json, Format::Json, Format::OpenMetrics, Format::Text, Format::Text]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn text_from_a_guest_stays_text(text in r#"[a"\\{}\n\r\t\x00\x1b\x7f\u{9b}\u{2028}\u{202e}é]{1,10}"#) {
        let counters = counted(&[(&text, 1), (&format!("entry/({})", escape(&text)), 1)]);
        counters.register(table(&text, &[(&text, 1)]));
        for (format, lines) in [(Format::Text, 6), (Format::Json, 13), (Format::OpenMetrics, 9)] {
            let output = print(&counters, format);
            prop_assert_eq!(output.lines().count(), lines);
            prop_assert!(output.chars().all(|c| matches!(c, '\n' | ' '..='~' | 'é')));
        }
        let json: Value = print(&counters, Format::Json).parse()?;
        for (name, _) in counters.report().counts(Dynamic) {
            prop_assert_eq!(&json["dynamic"][name], 1);
        }
    }
}
