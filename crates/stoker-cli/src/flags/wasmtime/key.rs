//! What a key is, and how it is read, listed and refused.

use std::ffi::OsStr;
use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use wasmparser::WasmFeatures;

use super::settings::Settings;
use super::table::GROUPS;
use crate::flags::values;
use crate::{FAILURE, terminal};

/// The keys of one flag. A name that ends in `*` stands for all that begin so.
pub struct Group {
    pub flag: char,
    pub keys: &'static [(&'static str, Meaning)],
}

/// What Stoker makes of a key. A text is the key's help, or the reason for refusing it.
pub enum Meaning {
    Switch(fn(&mut Settings, bool), &'static str),
    Number(fn(&mut Settings, u64), &'static str),
    Time(fn(&mut Settings, Duration), &'static str),
    Text(fn(&mut Settings, String), &'static str),
    /// A feature of WebAssembly that Stoker has. Turned off, it bars the modules that use it.
    Feature(WasmFeatures),
    /// It changes nothing that a guest can see here, so only its value is checked.
    NoEffect(Syntax),
    /// Something that Stoker lacks, and that may only be turned off.
    Lacking(&'static str),
    Refused(&'static str),
}

/// The values that a key with no effect takes.
#[derive(Clone, Copy)]
pub enum Syntax {
    YesNo,
    /// A switch that also takes these words.
    YesNoOr(&'static [&'static str]),
    Integer,
    OneOf(&'static [&'static str]),
    Anything,
}

/// A key on the command line, with its value checked.
#[derive(Clone)]
pub struct Given {
    flag: char,
    name: &'static str,
    action: Action,
}

#[derive(Clone)]
enum Action {
    Switch(fn(&mut Settings, bool), bool),
    Number(fn(&mut Settings, u64), u64),
    Time(fn(&mut Settings, Duration), Duration),
    Text(fn(&mut Settings, String), String),
    Feature(WasmFeatures, bool),
    None,
}

impl Given {
    pub fn apply(&self, settings: &mut Settings) {
        match self.action {
            Action::Switch(set, value) => set(settings, value),
            Action::Number(set, value) => set(settings, value),
            Action::Time(set, value) => set(settings, value),
            Action::Text(set, ref value) => set(settings, value.clone()),
            Action::Feature(feature, is_on) => settings.set_feature(feature, is_on),
            Action::None => {}
        }
    }
}

impl fmt::Display for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "-{} {}", self.flag, self.name)
    }
}

impl Group {
    fn find(&self, name: &str) -> Option<&(&'static str, Meaning)> {
        self.keys.iter().find(|(key, _)| key.strip_suffix('*').map_or(*key == name, |start| name.starts_with(start)))
    }

    fn parse(&self, text: &str) -> anyhow::Result<Given> {
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let (key, meaning) = self.find(name).with_context(|| self.unknown(name))?;
        let action = meaning.action(value).map_err(|error| anyhow!("-{} {name} {error}", self.flag))?;
        Ok(Given { flag: self.flag, name: key, action })
    }

    /// Says that a key is unknown, and which may have been meant, in this group or another.
    fn unknown(&self, name: &str) -> String {
        let keys = GROUPS.iter().flat_map(|group| group.keys.iter().map(|(key, _)| (group.flag, *key)));
        let ranked = keys.map(|(flag, key)| (strsim::damerau_levenshtein(name, key), flag != self.flag, flag, key));
        let nearest = ranked.min().filter(|(distance, ..)| *distance <= name.len() / 3);
        let completed = || self.keys.iter().find(|(key, _)| name.len() > 3 && key.starts_with(name));
        let meant = nearest.map(|(.., flag, key)| (flag, key)).or_else(|| Some((self.flag, completed()?.0)));
        match meant {
            Some((flag, key)) => format!("-{} has no such key; did you mean `-{flag} {key}`?", self.flag),
            None => format!("-{0} has no such key; `-{0} help` lists them", self.flag),
        }
    }

    fn write_help(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.keys.iter().map(|(name, meaning)| (format!("{name}{}", meaning.usage()), meaning.help()));
        let rows: Vec<_> = rows.collect();
        let width = rows.iter().map(|(usage, _)| usage.len()).max().unwrap_or_default();
        rows.iter().try_for_each(|(usage, help)| writeln!(out, "-{} {usage:width$}  {help}", self.flag))
    }
}

impl Meaning {
    /// An error continues a sentence that begins with the key.
    fn action(&self, value: Option<&str>) -> anyhow::Result<Action> {
        Ok(match *self {
            Self::Switch(set, _) => Action::Switch(set, switch(value)?),
            Self::Number(set, _) => Action::Number(set, integer(value)?),
            Self::Time(set, _) => Action::Time(set, duration(value)?),
            Self::Text(set, _) => Action::Text(set, value.context("takes a value")?.into()),
            Self::Feature(feature) => Action::Feature(feature, switch(value)?),
            Self::NoEffect(syntax) => syntax.check(value).map(|()| Action::None)?,
            Self::Lacking(_) if !switch(value)? => Action::None,
            Self::Lacking(reason) | Self::Refused(reason) => bail!("is refused: {reason}"),
        })
    }

    fn usage(&self) -> String {
        match self {
            Self::Switch(..) | Self::Feature(_) | Self::Lacking(_) => Syntax::YesNo.usage(),
            Self::Number(..) => Syntax::Integer.usage(),
            Self::Time(..) => "=DURATION".into(),
            Self::NoEffect(syntax) => syntax.usage(),
            Self::Text(..) | Self::Refused(_) => "=VALUE".into(),
        }
    }

    fn help(&self) -> String {
        match *self {
            Self::Switch(_, help) | Self::Number(_, help) | Self::Time(_, help) | Self::Text(_, help) => help.into(),
            Self::Feature(_) => "On already. If off, a module that uses it is refused".into(),
            Self::NoEffect(_) => "Accepted, with no effect".into(),
            Self::Lacking(reason) => format!("Refused if on: {reason}"),
            Self::Refused(reason) => format!("Refused: {reason}"),
        }
    }
}

impl Syntax {
    fn check(self, value: Option<&str>) -> anyhow::Result<()> {
        let is_among = |words: &[&str]| value.is_some_and(|value| words.contains(&value));
        match self {
            Self::YesNo => _ = switch(value)?,
            Self::YesNoOr(words) => {
                ensure!(is_among(words) || switch(value).is_ok(), "takes one of y, n, {}", words.join(", "));
            }
            Self::Integer => _ = integer(value)?,
            Self::OneOf(words) => ensure!(is_among(words), "takes one of {}", words.join(", ")),
            Self::Anything => {}
        }
        Ok(())
    }

    fn usage(self) -> String {
        match self {
            Self::YesNo => "[=y|n]".into(),
            Self::YesNoOr(words) => format!("[=y|n|{}]", words.join("|")),
            Self::Integer => "=N".into(),
            Self::OneOf(words) => format!("={}", words.join("|")),
            Self::Anything => "[=VALUE]".into(),
        }
    }
}

fn switch(value: Option<&str>) -> anyhow::Result<bool> {
    match value {
        None | Some("y" | "yes" | "true") => Ok(true),
        Some("n" | "no" | "false") => Ok(false),
        Some(_) => bail!("takes y or n"),
    }
}

fn integer(value: Option<&str>) -> anyhow::Result<u64> {
    let digits = value.unwrap_or_default().replace('_', "");
    let parsed = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.context("takes a whole number with no unit, such as 1048576, 1_048_576 or 0x100000")
}

fn duration(value: Option<&str>) -> anyhow::Result<Duration> {
    let text = value.unwrap_or_default().replace('μ', "u");
    values::duration(&text).context("takes a duration, such as 500ms, 10s or a number of seconds")
}

/// Reads one key of a group, and offers the group's keys to a shell's completion.
#[derive(Clone)]
pub struct Parser(pub &'static Group);

impl TypedValueParser for Parser {
    type Value = Given;

    fn parse_ref(&self, command: &clap::Command, flag: Option<&clap::Arg>, text: &OsStr) -> Result<Given, clap::Error> {
        let group = self.0;
        // This cannot wait until all is parsed, since no module need be named.
        if text == "help" || text == "help-long" {
            let is_written = terminal::succeeded(terminal::to_stdout(|out| group.write_help(out)));
            std::process::exit(if is_written { 0 } else { FAILURE });
        }
        StringValueParser::new().try_map(move |text| group.parse(&text)).parse_ref(command, flag, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let is_useful = |meaning: &Meaning| !matches!(meaning, Meaning::Lacking(_) | Meaning::Refused(_));
        let keys = self.0.keys.iter().filter(move |(name, meaning)| is_useful(meaning) && !name.ends_with('*'));
        Some(Box::new(keys.map(|(name, _)| *name).chain(["help"]).map(PossibleValue::new)))
    }
}
