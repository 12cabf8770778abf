//! The values of flags. Paths and variables are bytes, which need not be UTF-8.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use stoker::Tier;

fn split_once<'a>(text: &'a OsStr, separator: &str) -> Option<(&'a OsStr, &'a OsStr)> {
    let bytes = text.as_bytes();
    let at = bytes.windows(separator.len()).position(|window| window == separator.as_bytes())?;
    Some((OsStr::from_bytes(&bytes[..at]), OsStr::from_bytes(&bytes[at + separator.len()..])))
}

#[derive(Clone)]
pub struct Dir {
    pub host: PathBuf,
    pub guest: OsString,
}

impl Dir {
    pub fn parse(text: OsString) -> Result<Self, &'static str> {
        match split_once(&text, "::").unwrap_or((&text, &text)) {
            (host, guest) if host.is_empty() || guest.is_empty() => Err("a folder's name cannot be empty"),
            (_, guest) if guest.as_bytes().ends_with(b"::ro") => {
                Err("for a read-only folder, use --dir-ro HOST::GUEST")
            }
            (host, guest) => Ok(Self { host: host.into(), guest: guest.into() }),
        }
    }

    /// The host's paths for what a program's argument may name in this folder, by itself or as in `--input=FILE`.
    pub fn files_named_by(&self, argument: &OsStr) -> impl Iterator<Item = PathBuf> {
        // A program starts in its root, so `.` and `/` are the same to it.
        let from_root = |path: &OsStr| Path::new("/").join(path);
        let names = [Some(argument), split_once(argument, "=").map(|(_, value)| value)].into_iter().flatten();
        names.filter_map(move |name| Some(self.host.join(from_root(name).strip_prefix(from_root(&self.guest)).ok()?)))
    }
}

#[derive(Clone)]
pub struct Variable {
    pub name: OsString,
    /// `None` if it was to be passed on, and is not set.
    pub value: Option<OsString>,
}

impl Variable {
    pub fn parse(text: OsString) -> Result<Self, &'static str> {
        match split_once(&text, "=") {
            Some((name, value)) if !name.is_empty() => Ok(Self { name: name.into(), value: Some(value.into()) }),
            None if !text.is_empty() => Ok(Self { value: std::env::var_os(&text), name: text }),
            _ => Err("a variable's name cannot be empty"),
        }
    }
}

#[derive(Clone)]
pub struct Preload {
    pub name: String,
    pub path: PathBuf,
}

impl Preload {
    pub fn parse(text: OsString) -> Result<Self, &'static str> {
        let (name, path) = split_once(&text, "=").ok_or("expected NAME=MODULE, such as env=library.wasm")?;
        Ok(Self { name: name.to_str().ok_or("a module's name must be UTF-8")?.into(), path: path.into() })
    }
}

/// The limit that holds when two flags may each set one.
pub fn tighter<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}

pub fn tier() -> impl TypedValueParser<Value = Tier> {
    PossibleValuesParser::new(Tier::ALL.map(Tier::name)).try_map(|name| name.parse::<Tier>())
}

/// A duration with units, or a number of seconds.
pub fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    })
}

/// A size with no unit, since users often give one.
pub fn mebibytes(range: RangeInclusive<u32>) -> impl TypedValueParser<Value = u32> {
    move |text: &str| {
        let expected = || format!("expected a plain number of MiB, from {} to {}", range.start(), range.end());
        text.parse().ok().filter(|size| range.contains(size)).ok_or_else(expected)
    }
}
