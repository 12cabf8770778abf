//! `stoker wast`: runs scripts in the format of WebAssembly's conformance suite.

mod maps;
mod script;
mod spectest;
mod values;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use stoker::{Config, Engine, Tier};
use wast::Wast;
use wast::lexer::Lexer;
use wast::parser::{self, ParseBuffer};

use self::maps::Checks;
use self::script::{Outcome, Script};
use crate::flags::values::tier;
use crate::terminal::{self, named};
use crate::{FAILURE, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Which compilers to use
    #[arg(long, default_value_t, value_parser = tier())]
    tier: Tier,
    /// Compile as if the processor had nothing newer than SSE2
    #[arg(long)]
    oldest_processor: bool,
    /// Run with exact counting, stacks and yieldpoints on
    #[arg(long)]
    profile: bool,
    /// Collect garbage at every allocation
    #[arg(long)]
    gc_stress: bool,
    /// Check the stack maps at yieldpoints, and then force a collection
    #[arg(long)]
    check_maps: bool,
    /// Scripts
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    passed: u64,
    failed: u64,
    skipped: u64,
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    let mut config = Config::new();
    config.tier(args.tier).oldest_processor(args.oldest_processor).gc_stress(args.gc_stress);
    let engine =
        Engine::new(config.profile(args.profile).stacks(args.profile).interruptible(args.profile || args.check_maps));
    let mut totals = Totals::default();
    for path in &args.files {
        if let Err(error) = run_file(&engine, path, args.check_maps, &mut totals).with_context(named(path)) {
            terminal::error(&error);
            totals.failed += 1;
        }
    }
    terminal::to_stdout(|out| writeln!(out, "{totals}"))?;
    Ok(if totals.failed == 0 { 0 } else { FAILURE })
}

fn run_file(engine: &Engine, path: &Path, check_maps: bool, totals: &mut Totals) -> anyhow::Result<()> {
    let bytes = std::fs::read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "a script must be UTF-8 text");
    let line = |span: wast::token::Span| span.linecol_in(&text).0 + 1;
    let located = |error: wast::Error| anyhow!("line {}: {}", line(error.span()), error.message());

    let mut lexer = Lexer::new(&text);
    lexer.allow_confusing_unicode(true);
    let buffer = ParseBuffer::new_with_lexer(lexer).map_err(located)?;
    let mut script = Script::new(engine)?;
    for directive in parser::parse::<Wast<'_>>(&buffer).map_err(located)?.directives {
        let (span, is_assertion) = (directive.span(), script::is_assertion(&directive));
        let checks = check_maps.then(|| Checks::start(script.store())).transpose()?;
        match script.run(directive).and_then(|()| Ok(checks.map_or(Ok(()), Checks::finish)?)) {
            Ok(()) => totals.passed += u64::from(is_assertion),
            Err(Outcome::Skipped) => totals.skipped += u64::from(is_assertion),
            Err(Outcome::Failed(error)) => {
                terminal::error(&error.context(format!("{}:{}", path.display(), line(span))));
                totals.failed += 1;
            }
        }
    }
    Ok(())
}
