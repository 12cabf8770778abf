//! `--jit`, `stoker options`, and the reference's table of them. `STOKER_BLESS=1` refreshes that table.

use std::{env, fs};

use stoker::policy::{Options, Topic};

use crate::cache::{program, run};
use crate::support::Folder;

const GUIDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/options.md");
/// The tables are the rest of the guide.
const HEADING: &str = "## For all functions, or some\n";

#[test]
fn the_guide_and_the_command_list_every_option() {
    let listing = Folder::new().stoker("options").status(0).stdout;
    let mut tables =
        [HEADING, "\n## For the engine\n"].map(|it| format!("{it}\n| Key | Default | Meaning |\n|---|---|---|\n"));
    for option in Options::default().help() {
        let line = listing.lines().find(|line| line.split_whitespace().next() == Some(option.key)).unwrap();
        assert!(line.contains(&format!(" {} ", option.default)) && line.ends_with(option.help), "{line}");
        tables[usize::from(!option.per_function)] +=
            &format!("| `{}` | {} | {} |\n", option.key, option.default, option.help);
    }

    let guide = fs::read_to_string(GUIDE).unwrap();
    let expected = format!("{}{}", guide.split_once(HEADING).unwrap().0, tables.concat());
    if env::var_os("STOKER_BLESS").is_some() {
        fs::write(GUIDE, expected).unwrap();
    } else {
        assert!(guide == expected, "docs/options.md is out of date: run this test with STOKER_BLESS=1");
    }
    let watching = include_str!("../../../../docs/watching.md");
    Topic::ALL.iter().for_each(|topic| assert!(watching.contains(&format!("| `{}` |", topic.1)), "{}", topic.1));
}

#[test]
fn a_misspelt_key_suggests_the_nearest() {
    Folder::new().stoker("run --jit count=1,loop-cuont=5 app.wat").status(2).says(&["did you mean \"loop-count\"?"]);
}

#[test]
fn options_reach_the_functions_that_they_name() {
    let folder = Folder::with_app(program(1));
    let compiled = |options| {
        let log = run(&folder, &format!("--no-cache --verbose compile --jit threads=0 --jit {options}")).stderr;
        let lines = log.lines().filter(|line| line.contains("] compiled "));
        Vec::from_iter(lines.map(|line| line.rsplit('=').next().unwrap())).join(" ")
    };
    assert_eq!(compiled("exclude,{f1*}(no-exclude,count=50,no-dlt),{f10}(count=0)"), "f1 f11");
    assert_eq!(compiled("count=0,limit=3"), "main f0 f1");
    assert_eq!(compiled("count=0,delay=3600"), "");
}
