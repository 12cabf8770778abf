//! Types as text.

use std::fmt::{self, Display, Formatter, Write};

use super::{ComponentFunc, Type};

/// The start of some text, for a message. A type that is small in a file may take gigabytes to spell out.
pub(crate) fn abridged(text: &impl Display) -> String {
    const MAX_LEN: usize = 400;

    struct Start(String);

    impl Write for Start {
        fn write_str(&mut self, more: &str) -> fmt::Result {
            let fits = more.floor_char_boundary(MAX_LEN - self.0.len());
            self.0.push_str(&more[..fits]);
            if fits == more.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }

    let mut start = Start(String::new());
    match write!(start, "{text}") {
        Ok(()) => start.0,
        Err(_) => start.0 + "...",
    }
}

fn commas<T: Display>(f: &mut Formatter<'_>, open: &str, items: impl Iterator<Item = T>, close: &str) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
    }
    f.write_str(close)
}

fn field<'a>((name, ty): (&'a str, &'a Type)) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{name}: {ty}"))
}

fn case<'a>((name, payload): (&'a str, Option<&'a Type>)) -> impl Display {
    fmt::from_fn(move |f| match payload {
        Some(ty) => write!(f, "{name}({ty})"),
        None => f.write_str(name),
    })
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::S8 => f.write_str("s8"),
            Self::U8 => f.write_str("u8"),
            Self::S16 => f.write_str("s16"),
            Self::U16 => f.write_str("u16"),
            Self::S32 => f.write_str("s32"),
            Self::U32 => f.write_str("u32"),
            Self::S64 => f.write_str("s64"),
            Self::U64 => f.write_str("u64"),
            Self::Float32 => f.write_str("f32"),
            Self::Float64 => f.write_str("f64"),
            Self::Char => f.write_str("char"),
            Self::String => f.write_str("string"),
            Self::List(list) => write!(f, "list<{}>", list.ty()),
            Self::Record(record) => commas(f, "record { ", record.fields().map(field), " }"),
            Self::Tuple(tuple) => commas(f, "tuple<", tuple.types(), ">"),
            Self::Variant(variant) => commas(f, "variant { ", variant.cases().map(case), " }"),
            Self::Enum(cases) => commas(f, "enum { ", cases.names(), " }"),
            Self::Option(option) => write!(f, "option<{}>", option.ty()),
            Self::Result(result) => match (result.ok(), result.err()) {
                (Some(ok), Some(err)) => write!(f, "result<{ok}, {err}>"),
                (Some(ok), None) => write!(f, "result<{ok}>"),
                (None, Some(err)) => write!(f, "result<_, {err}>"),
                (None, None) => f.write_str("result"),
            },
            Self::Flags(flags) => commas(f, "flags { ", flags.names(), " }"),
            Self::Own(_) => f.write_str("own<resource>"),
            Self::Borrow(_) => f.write_str("borrow<resource>"),
        }
    }
}

impl Display for ComponentFunc {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        commas(f, "func(", self.params().map(field), ")")?;
        self.result().map_or(Ok(()), |result| write!(f, " -> {result}"))
    }
}
