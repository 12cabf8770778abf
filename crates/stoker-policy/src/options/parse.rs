//! The syntax of options.
//!
//! Settings are separated by commas. Each is `KEY=VALUE`, or `KEY` or `no-KEY` for a switch. `{PATTERN}(SETTINGS)`
//! applies some to the functions that match, and the last match wins.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use stoker_counters::Pattern;

use super::{EngineSetting, FunctionSet, FunctionSetting, Options};
use crate::Level;

/// Why some options could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptionsError(String);

impl fmt::Display for OptionsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for OptionsError {}

/// The settings in one text, ready to [change](Options::change) any options.
#[derive(Clone, Debug, Default)]
pub struct Overrides(Vec<Setting>);

#[derive(Clone, Debug)]
enum Setting {
    Engine(EngineSetting),
    AllFunctions(FunctionSetting),
    SomeFunctions(FunctionSet),
}

impl FromStr for Overrides {
    type Err = OptionsError;

    fn from_str(text: &str) -> Result<Self, OptionsError> {
        split(text)?.into_iter().map(setting).collect::<Result<_, _>>().map(Self)
    }
}

impl Options {
    /// Changes the options that `overrides` names, and leaves the others.
    pub fn change(&mut self, overrides: &Overrides) {
        for setting in &overrides.0 {
            match setting {
                Setting::Engine(setting) => self.set(setting),
                Setting::AllFunctions(setting) => self.all.set(setting),
                Setting::SomeFunctions(set) => self.sets.push(set.clone()),
            }
        }
    }

    /// Changes the options that `text` names, and leaves the others.
    ///
    /// # Errors
    /// If a key is unknown or a value is malformed. Nothing has then been changed.
    pub fn apply(&mut self, text: &str) -> Result<(), OptionsError> {
        self.change(&text.parse()?);
        Ok(())
    }
}

impl FromStr for Options {
    type Err = OptionsError;

    fn from_str(text: &str) -> Result<Self, OptionsError> {
        let mut options = Self::default();
        options.apply(text).map(|()| options)
    }
}

/// The byte offset of each character that is outside all brackets, or closes the outermost. A pattern may hold
/// unbalanced parentheses, as part of a C++ name does, so only braces count within braces.
fn outermost(text: &str) -> Result<Vec<usize>, OptionsError> {
    let (mut offsets, mut open, mut chars) = (Vec::new(), Vec::new(), text.char_indices());
    while let Some((at, c)) = chars.next() {
        match (c, open.last()) {
            ('\\', _) => drop(chars.next()),
            ('{', _) | ('(', None | Some('(')) => open.push(c),
            ('}', Some('{')) | (')', Some('(')) => drop(open.pop()),
            _ => {}
        }
        offsets.extend(open.is_empty().then_some(at));
    }
    open.last().map_or(Ok(offsets), |bracket| Err(OptionsError(format!("a `{bracket}` is not closed in {text:?}"))))
}

fn split(text: &str) -> Result<Vec<&str>, OptionsError> {
    let commas = outermost(text)?.into_iter().filter(|&at| text[at..].starts_with(','));
    let mut start = 0;
    let settings = commas.chain([text.len()]).map(|end| text[std::mem::replace(&mut start, end + 1)..end].trim());
    Ok(settings.filter(|setting| !setting.is_empty()).collect())
}

fn setting(text: &str) -> Result<Setting, OptionsError> {
    if text.starts_with('{') {
        return function_set(text).map(Setting::SomeFunctions);
    }
    key_and_value(text, |key, value| match FunctionSetting::parse(key, value) {
        Some(parsed) => Some(parsed.map(Setting::AllFunctions)),
        None => Some(EngineSetting::parse(key, value)?.map(Setting::Engine)),
    })
}

fn function_set(text: &str) -> Result<FunctionSet, OptionsError> {
    let (pattern, rest) = text.split_at(outermost(text)?[0] + 1);
    let Some(settings) = rest.trim_start().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else {
        return Err(OptionsError(format!("expected {{PATTERN}}(OPTIONS), found {text:?}")));
    };
    let settings = split(settings)?.into_iter().map(function_setting).collect::<Result<_, _>>()?;
    let pattern = pattern.parse().map_err(|error| OptionsError(format!("{error}")))?;
    Ok(FunctionSet { pattern, settings })
}

fn function_setting(text: &str) -> Result<FunctionSetting, OptionsError> {
    key_and_value(text, |key, value| match EngineSetting::KEYS.contains(&key) {
        true => Some(Err("it applies to all functions or none".into())),
        false => FunctionSetting::parse(key, value),
    })
}

/// Reads `KEY=VALUE`, `KEY` or `no-KEY` with `parse`, which gives `None` for an unknown key.
fn key_and_value<T>(
    setting: &str,
    parse: impl Fn(&str, Option<&str>) -> Option<Result<T, String>>,
) -> Result<T, OptionsError> {
    let (key, value) = setting.split_once('=').map_or((setting, None), |(key, value)| (key.trim(), Some(value.trim())));
    let negated = key.strip_prefix("no-").filter(|_| value.is_none());
    match parse(key, value).or_else(|| parse(negated?, Some("off"))) {
        Some(result) => result.map_err(|problem| OptionsError(format!("cannot set {setting:?}: {problem}"))),
        None => {
            let keys = FunctionSetting::KEYS.iter().chain(EngineSetting::KEYS);
            let nearest = keys.min_by_key(|known| strsim::damerau_levenshtein(negated.unwrap_or(key), known));
            let prefix = if negated.is_some() { "no-" } else { "" };
            Err(OptionsError(format!("unknown option {key:?}; did you mean \"{prefix}{}\"?", nearest.unwrap_or(&""))))
        }
    }
}

/// The type of an option.
pub(super) trait Value: Sized {
    fn parse(text: Option<&str>) -> Result<Self, String>;
    fn show(&self) -> String;
}

impl<T: Value> Value for Option<T> {
    fn parse(text: Option<&str>) -> Result<Self, String> {
        if text == Some("off") { Ok(None) } else { T::parse(text).map(Some) }
    }

    fn show(&self) -> String {
        self.as_ref().map(T::show).unwrap_or_default()
    }
}

impl Value for bool {
    fn parse(text: Option<&str>) -> Result<Self, String> {
        match text {
            None | Some("on" | "true" | "1") => Ok(true),
            Some("off" | "false" | "0") => Ok(false),
            Some(_) => Err("expected on or off".into()),
        }
    }

    fn show(&self) -> String {
        if *self { "on" } else { "off" }.into()
    }
}

impl Value for u32 {
    fn parse(text: Option<&str>) -> Result<Self, String> {
        let text = text.unwrap_or_default();
        let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| Self::from_str_radix(hex, 16));
        number.map_err(|_| format!("expected a whole number from 0 to {}", Self::MAX))
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for Duration {
    fn parse(text: Option<&str>) -> Result<Self, String> {
        let seconds = text.and_then(|text| text.parse().ok());
        seconds.and_then(|seconds| Self::try_from_secs_f64(seconds).ok()).ok_or("expected a number of seconds".into())
    }

    fn show(&self) -> String {
        self.as_secs_f64().to_string()
    }
}

impl Value for Level {
    fn parse(text: Option<&str>) -> Result<Self, String> {
        [Self::Warm, Self::Hot]
            .into_iter()
            .find(|level| text == Some(&level.show()))
            .ok_or("expected warm or hot".into())
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for Pattern {
    fn parse(text: Option<&str>) -> Result<Self, String> {
        text.ok_or("expected a pattern")?.parse().map_err(|error| format!("{error}"))
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

/// A size, which may end in K, M or G for a power of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bytes(pub u64);

impl Value for Bytes {
    fn parse(text: Option<&str>) -> Result<Self, String> {
        let text = text.unwrap_or_default().to_ascii_lowercase();
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let shift = match unit {
            "" | "b" => Some(0),
            "k" | "kb" | "kib" => Some(10),
            "m" | "mb" | "mib" => Some(20),
            "g" | "gb" | "gib" => Some(30),
            _ => None,
        };
        let size = digits.parse::<u64>().ok().zip(shift).and_then(|(number, shift)| number.checked_mul(1 << shift));
        size.map(Self).ok_or("expected a size such as 65536, 512K or 16M".into())
    }

    fn show(&self) -> String {
        if self.0.is_multiple_of(1 << 20) { format!("{}M", self.0 >> 20) } else { self.0.to_string() }
    }
}
