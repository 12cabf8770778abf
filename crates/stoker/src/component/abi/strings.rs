//! Strings in their three encodings.
//!
//! A guest sees each call of its `realloc`, so transcoding makes the ones that the specification does: a guess at the
//! size, the worst case if that proves too small, and the exact size at the end.

use std::borrow::Cow;

use super::place::check_length;
use super::{LiftContext, LowerContext, Place, Span};
use crate::Result;
use crate::component::AbiTrap;
use crate::component::plan::Encoding;
use crate::component::types::layout::Layout;

/// Marks the length of a `latin1+utf16` string that is in UTF-16.
const UTF16_TAG: u32 = 1 << 31;

const UTF8_UNIT: Layout = Layout::number(1);
const UTF16_UNIT: Layout = Layout::number(2);
const LATIN1_UNIT: Layout = Layout { align: 2, ..UTF8_UNIT };

/// How one string is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Utf8,
    Utf16,
    /// One of the two choices of `latin1+utf16`, as is the next.
    Latin1,
    TaggedUtf16,
}

impl Form {
    #[inline]
    pub fn unit(self) -> Layout {
        match self {
            Self::Utf8 => UTF8_UNIT,
            Self::Latin1 => LATIN1_UNIT,
            Self::Utf16 | Self::TaggedUtf16 => UTF16_UNIT,
        }
    }

    /// Whether the bytes of a string stay as they are in an encoding, whatever they hold.
    pub fn is_kept_by(self, encoding: Encoding) -> bool {
        matches!(
            (self, encoding),
            (Self::Utf8, Encoding::Utf8)
                | (Self::Utf16 | Self::TaggedUtf16, Encoding::Utf16)
                | (Self::Latin1, Encoding::Latin1OrUtf16)
        )
    }
}

/// A string in a guest's memory, whose contents have yet to be checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StringSpan {
    pub(super) span: Span,
    pub(super) form: Form,
}

/// A valid string.
#[derive(Clone, Copy)]
pub(crate) enum Text<'a> {
    Utf8(&'a str),
    Utf16 { units: &'a [[u8; 2]], is_tagged: bool },
    Latin1(&'a [u8]),
}

fn decode_utf16(units: &[[u8; 2]]) -> impl Iterator<Item = Option<char>> + Clone {
    char::decode_utf16(units.iter().map(|&unit| u16::from_le_bytes(unit))).map(Result::ok)
}

impl StringSpan {
    #[inline]
    pub fn text(self, memory: &[u8]) -> Result<Text<'_>> {
        Text::new(self.form, &memory[self.span.bytes()])
    }
}

impl<'a> Text<'a> {
    #[inline]
    pub(super) fn new(form: Form, bytes: &'a [u8]) -> Result<Self> {
        match form {
            Form::Utf8 => Ok(Self::Utf8(str::from_utf8(bytes).map_err(|_| AbiTrap::InvalidString("UTF-8"))?)),
            Form::Latin1 => Ok(Self::Latin1(bytes)),
            Form::Utf16 | Form::TaggedUtf16 => match bytes.as_chunks().0 {
                units if decode_utf16(units).any(|it| it.is_none()) => Err(AbiTrap::InvalidString("UTF-16").into()),
                units => Ok(Self::Utf16 { units, is_tagged: form == Form::TaggedUtf16 }),
            },
        }
    }

    #[inline]
    fn utf8_len(self) -> usize {
        match self {
            Self::Utf8(text) => text.len(),
            Self::Utf16 { units, .. } => decode_utf16(units).flatten().map(char::len_utf8).sum(),
            Self::Latin1(bytes) => bytes.iter().map(|&byte| char::from(byte).len_utf8()).sum(),
        }
    }

    #[inline]
    pub fn to_str(self) -> Cow<'a, str> {
        match self {
            Self::Utf8(text) => text.into(),
            Self::Utf16 { units, .. } => decode_utf16(units).flatten().collect(),
            Self::Latin1(bytes) => encoding_rs::mem::decode_latin1(bytes),
        }
    }
}

impl LiftContext<'_> {
    #[inline]
    pub(crate) fn string_span(&self, from: Place) -> Result<StringSpan> {
        let (address, len) = self.pointer(from);
        let (form, len) = match self.side.options.encoding {
            Encoding::Utf8 => (Form::Utf8, len),
            Encoding::Utf16 => (Form::Utf16, len),
            Encoding::Latin1OrUtf16 if len & UTF16_TAG == 0 => (Form::Latin1, len),
            Encoding::Latin1OrUtf16 => (Form::TaggedUtf16, len ^ UTF16_TAG),
        };
        let span = Span::new("a string", self.memory, address, len as usize, form.unit())?.limited()?;
        Ok(StringSpan { span, form })
    }

    #[inline]
    pub(crate) fn string(&mut self, from: Place) -> Result<String> {
        let text = self.string_span(from)?.text(self.memory)?;
        self.charge(text.utf8_len())?;
        Ok(text.to_str().into_owned())
    }
}

impl LowerContext<'_> {
    #[inline]
    pub(crate) fn string(&mut self, to: Place, text: Text<'_>) -> Result<()> {
        match text {
            Text::Utf8(text) if self.side.options.encoding == Encoding::Utf8 => self.bytes(to, text.as_bytes()),
            _ => self.transcode(to, text),
        }
    }

    #[inline]
    pub(crate) fn bytes(&mut self, to: Place, bytes: &[u8]) -> Result<()> {
        let span = self.list(to, bytes.len(), UTF8_UNIT)?;
        self.memory()[span.bytes()].copy_from_slice(bytes);
        Ok(())
    }

    fn transcode(&mut self, to: Place, text: Text<'_>) -> Result<()> {
        let (span, tag) = match text {
            Text::Utf8(text) => self.encode(text.chars(), text.len(), Form::Utf8)?,
            Text::Latin1(bytes) => self.encode(bytes.iter().map(|&byte| byte.into()), bytes.len(), Form::Latin1)?,
            Text::Utf16 { units, is_tagged } => {
                let form = if is_tagged { Form::TaggedUtf16 } else { Form::Utf16 };
                self.encode(decode_utf16(units).flatten(), units.len(), form)?
            }
        };
        self.pointer(to, span.address, span.len as u32 | tag);
        Ok(())
    }

    /// `units` is the length of the source, which is never less than its number of characters. Returns the tag for the length.
    fn encode(&mut self, chars: impl Iterator<Item = char> + Clone, units: usize, source: Form) -> Result<(Span, u32)> {
        check_length(units, source.unit().size as usize)?;
        match self.side.options.encoding {
            Encoding::Utf8 => {
                let bytes_per_unit = if source == Form::Latin1 { 2 } else { 3 };
                Ok((self.encode_utf8(chars, units, units * bytes_per_unit)?, 0))
            }
            Encoding::Utf16 => Ok((self.encode_utf16(None, chars, units)?, 0)),
            Encoding::Latin1OrUtf16 if source == Form::TaggedUtf16 => {
                let wide = self.encode_utf16(None, chars.clone(), units)?;
                if chars.clone().any(|it| u8::try_from(it).is_err()) {
                    return Ok((wide, UTF16_TAG));
                }
                let len = self.write_narrow(wide, chars, u8::MAX).0;
                Ok((self.reallocate(Some(wide), len, LATIN1_UNIT)?, 0))
            }
            Encoding::Latin1OrUtf16 => {
                let narrow = self.reallocate(None, units, LATIN1_UNIT)?;
                match self.write_narrow(narrow, chars.clone(), u8::MAX) {
                    (len, true) => Ok((self.shrink(narrow, len, LATIN1_UNIT)?, 0)),
                    (_, false) => Ok((self.encode_utf16(Some(narrow), chars, units)?, UTF16_TAG)),
                }
            }
        }
    }

    fn encode_utf8(&mut self, chars: impl Iterator<Item = char> + Clone, units: usize, worst: usize) -> Result<Span> {
        let ascii = self.reallocate(None, units, UTF8_UNIT)?;
        let (mut len, false) = self.write_narrow(ascii, chars.clone(), 0x7f) else { return Ok(ascii) };
        let span = self.reallocate(Some(ascii), worst, UTF8_UNIT)?;
        let room = &mut self.memory()[span.bytes()];
        for char in chars.skip(len) {
            len += char.encode_utf8(&mut room[len..]).len();
        }
        self.shrink(span, len, UTF8_UNIT)
    }

    fn encode_utf16(&mut self, old: Option<Span>, chars: impl Iterator<Item = char>, units: usize) -> Result<Span> {
        let span = self.reallocate(old, units, UTF16_UNIT)?;
        let (room, mut len) = (self.memory()[span.bytes()].as_chunks_mut().0, 0);
        for char in chars {
            for unit in char.encode_utf16(&mut [0; 2]) {
                room[len] = unit.to_le_bytes();
                len += 1;
            }
        }
        self.shrink(span, len, UTF16_UNIT)
    }

    /// Writes a byte for each character, as far as the first that is above `max`. Says how many, and whether that was all.
    fn write_narrow(&mut self, span: Span, chars: impl Iterator<Item = char>, max: u8) -> (usize, bool) {
        let (room, mut len) = (&mut self.memory()[span.bytes()], 0);
        for char in chars {
            if char > max.into() {
                return (len, false);
            }
            room[len] = char as u8;
            len += 1;
        }
        (len, true)
    }

    fn shrink(&mut self, span: Span, len: usize, unit: Layout) -> Result<Span> {
        if len < span.len { self.reallocate(Some(span), len, unit) } else { Ok(span) }
    }
}
