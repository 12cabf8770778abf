//! Colours, and the other choices about text.

use std::fmt::{self, Display};

use anstyle::AnsiColor;

/// How to write text.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Style {
    /// How many rows each table has.
    pub top: usize,
    /// Whether to use a terminal's colours.
    pub colour: bool,
}

/// A colour or a weight.
#[derive(Clone, Copy)]
pub(crate) struct Ink(anstyle::Style);

impl Ink {
    pub const PLAIN: Self = Self(anstyle::Style::new());
    pub const BOLD: Self = Self(Self::PLAIN.0.bold());
    pub const FAINT: Self = Self(Self::PLAIN.0.dimmed());
    pub const RED: Self = Self(AnsiColor::Red.on_default());
    pub const GREEN: Self = Self(AnsiColor::Green.on_default());
    pub const YELLOW: Self = Self(AnsiColor::Yellow.on_default());

    /// The ink for something that is `part` of a whole cost.
    pub fn heat(part: u64, whole: u64) -> Self {
        match part as f64 / whole.max(1) as f64 {
            0.1.. => Self::RED,
            0.02.. => Self::YELLOW,
            _ => Self::PLAIN,
        }
    }
}

impl Style {
    /// A style with this [`top`](Self::top) and [`colour`](Self::colour).
    pub const fn new(top: usize, colour: bool) -> Self {
        Self { top, colour }
    }

    pub(crate) fn paint(self, ink: Ink, text: impl Display) -> impl Display {
        let Ink(ink) = if self.colour { ink } else { Ink::PLAIN };
        fmt::from_fn(move |f| write!(f, "{ink}{text}{ink:#}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ink_that_shows_is_written() {
        let paint = |colour, ink| Style::new(0, colour).paint(ink, "a").to_string();
        let painted = [Ink::PLAIN, Ink::BOLD, Ink::FAINT, Ink::RED].map(|ink| paint(true, ink));
        assert_eq!(painted, ["a", "\x1b[1ma\x1b[0m", "\x1b[2ma\x1b[0m", "\x1b[31ma\x1b[0m"]);
        assert_eq!(paint(false, Ink::RED), "a");
    }
}
