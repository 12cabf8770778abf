//! Values as text, in WAVE: the WebAssembly Value Encoding.

use std::borrow::Cow;

use wasm_wave::wasm::{WasmType, WasmTypeKind as Kind, WasmValue, WasmValueError};

use super::Val;
use crate::component::Type;
use crate::component::types::abridged;
use crate::{Error, Result};

impl Val {
    /// Reads a value of a type, as in `{name: "you", tags: [1, 2]}`.
    pub fn from_wave(ty: &Type, text: &str) -> Result<Self> {
        wasm_wave::from_str(ty, text).map_err(|error| Error::usage(format!("expected {}: {error}", abridged(ty))))
    }

    /// Its text. A handle has none.
    pub fn to_wave(&self) -> Result<String> {
        if self.has_handle() {
            return Err(Error::usage("a handle to a resource cannot be written as text"));
        }
        wasm_wave::to_string(self).map_err(|error| Error::usage(error.to_string()))
    }

    fn has_handle(&self) -> bool {
        match self {
            Self::Resource(_) => true,
            Self::List(values) | Self::Tuple(values) => values.iter().any(Self::has_handle),
            Self::Record(fields) => fields.iter().any(|field| field.1.has_handle()),
            Self::Variant(_, payload) | Self::Option(payload) | Self::Result(Ok(payload) | Err(payload)) => {
                payload.as_deref().is_some_and(Self::has_handle)
            }
            _ => false,
        }
    }
}

type Items<'a, T> = Box<dyn Iterator<Item = T> + 'a>;

/// Lists the kinds that both a type and a value have, since they are named alike.
macro_rules! kind {
    ($value:expr, $($others:tt)*) => {
        kind!(@ $value, [$($others)*] Bool Bool S8 S8 U8 U8 S16 S16 U16 U16 S32 S32 U32 U32 S64 S64 U64 U64 Float32 F32 Float64 F64
            Char Char String String List List Record Record Tuple Tuple Variant Variant Enum Enum Option Option Result Result
            Flags Flags)
    };
    (@ $value:expr, [$others:pat] $($ours:ident $theirs:ident)*) => {
        match $value {
            $(Self::$ours { .. } => Kind::$theirs,)*
            $others => Kind::Unsupported,
        }
    };
}

impl Type {
    fn member_names(&self) -> Items<'_, Cow<'_, str>> {
        Box::new(self.members().into_iter().flat_map(|members| members.names().map(Cow::from)))
    }

    fn payload(&self, case: usize) -> Option<Self> {
        self.members()?.payload(case).cloned()
    }
}

impl WasmType for Type {
    fn kind(&self) -> Kind {
        kind!(self, Self::Own(_) | Self::Borrow(_))
    }

    fn list_element_type(&self) -> Option<Self> {
        self.payload(0)
    }

    fn record_fields(&self) -> Items<'_, (Cow<'_, str>, Self)> {
        Box::new(self.member_names().zip(self.tuple_element_types()))
    }

    fn tuple_element_types(&self) -> Items<'_, Self> {
        Box::new(self.member_types().iter().cloned())
    }

    fn variant_cases(&self) -> Items<'_, (Cow<'_, str>, Option<Self>)> {
        Box::new(self.member_names().enumerate().map(|(case, name)| (name, self.payload(case))))
    }

    fn enum_cases(&self) -> Items<'_, Cow<'_, str>> {
        self.member_names()
    }

    fn option_some_type(&self) -> Option<Self> {
        self.payload(1)
    }

    fn result_types(&self) -> Option<(Option<Self>, Option<Self>)> {
        Some((self.payload(0), self.payload(1)))
    }

    fn flags_names(&self) -> Items<'_, Cow<'_, str>> {
        self.member_names()
    }
}

type Made = Result<Val, WasmValueError>;

/// The parser follows the type in all else, but leaves the names of enums and flags to be checked.
fn known(ty: &Type, name: &str) -> Result<String, WasmValueError> {
    match ty.member_names().any(|known| known == name) {
        true => Ok(name.into()),
        false => Err(WasmValueError::UnknownCase(name.into())),
    }
}

/// Gives the fields of a value whose kind the caller has asked for.
macro_rules! unwrap {
    ($value:expr, $pattern:pat => $result:expr) => {
        match $value {
            $pattern => $result,
            other => panic!("the value is a {}", other.kind()),
        }
    };
}

macro_rules! scalars {
    ($($variant:ident $rust:ident $make:ident $unwrap:ident,)*) => {$(
        fn $make(value: $rust) -> Self {
            Self::$variant(value)
        }

        fn $unwrap(&self) -> $rust {
            unwrap!(self, Self::$variant(value) => *value)
        }
    )*};
}

fn borrowed(payload: &Option<Box<Val>>) -> Option<Cow<'_, Val>> {
    payload.as_deref().map(Cow::Borrowed)
}

impl WasmValue for Val {
    type Type = Type;

    fn kind(&self) -> Kind {
        kind!(self, Self::Resource(_))
    }

    scalars! {
        Bool bool make_bool unwrap_bool,
        S8 i8 make_s8 unwrap_s8,
        U8 u8 make_u8 unwrap_u8,
        S16 i16 make_s16 unwrap_s16,
        U16 u16 make_u16 unwrap_u16,
        S32 i32 make_s32 unwrap_s32,
        U32 u32 make_u32 unwrap_u32,
        S64 i64 make_s64 unwrap_s64,
        U64 u64 make_u64 unwrap_u64,
        Float32 f32 make_f32 unwrap_f32,
        Float64 f64 make_f64 unwrap_f64,
        Char char make_char unwrap_char,
    }

    fn make_string(value: Cow<'_, str>) -> Self {
        Self::String(value.into_owned())
    }

    fn make_list(_: &Type, values: impl IntoIterator<Item = Self>) -> Made {
        Ok(Self::List(values.into_iter().collect()))
    }

    fn make_record<'a>(_: &Type, fields: impl IntoIterator<Item = (&'a str, Self)>) -> Made {
        Ok(Self::Record(fields.into_iter().map(|(name, value)| (name.into(), value)).collect()))
    }

    fn make_tuple(_: &Type, values: impl IntoIterator<Item = Self>) -> Made {
        Ok(Self::Tuple(values.into_iter().collect()))
    }

    fn make_variant(_: &Type, case: &str, payload: Option<Self>) -> Made {
        Ok(Self::Variant(case.into(), payload.map(Box::new)))
    }

    fn make_enum(ty: &Type, case: &str) -> Made {
        known(ty, case).map(Self::Enum)
    }

    fn make_option(_: &Type, payload: Option<Self>) -> Made {
        Ok(Self::Option(payload.map(Box::new)))
    }

    fn make_result(_: &Type, result: Result<Option<Self>, Option<Self>>) -> Made {
        Ok(Self::Result(result.map(|ok| ok.map(Box::new)).map_err(|err| err.map(Box::new))))
    }

    fn make_flags<'a>(ty: &Type, names: impl IntoIterator<Item = &'a str>) -> Made {
        names.into_iter().map(|name| known(ty, name)).collect::<Result<_, _>>().map(Self::Flags)
    }

    fn unwrap_string(&self) -> Cow<'_, str> {
        unwrap!(self, Self::String(text) => text.into())
    }

    fn unwrap_list(&self) -> Items<'_, Cow<'_, Self>> {
        unwrap!(self, Self::List(values) => Box::new(values.iter().map(Cow::Borrowed)))
    }

    fn unwrap_record(&self) -> Items<'_, (Cow<'_, str>, Cow<'_, Self>)> {
        unwrap!(self, Self::Record(fields) => Box::new(fields.iter().map(|(name, it)| (name.into(), Cow::Borrowed(it)))))
    }

    fn unwrap_tuple(&self) -> Items<'_, Cow<'_, Self>> {
        unwrap!(self, Self::Tuple(values) => Box::new(values.iter().map(Cow::Borrowed)))
    }

    fn unwrap_variant(&self) -> (Cow<'_, str>, Option<Cow<'_, Self>>) {
        unwrap!(self, Self::Variant(case, payload) => (case.into(), borrowed(payload)))
    }

    fn unwrap_enum(&self) -> Cow<'_, str> {
        unwrap!(self, Self::Enum(case) => case.into())
    }

    fn unwrap_option(&self) -> Option<Cow<'_, Self>> {
        unwrap!(self, Self::Option(payload) => borrowed(payload))
    }

    fn unwrap_result(&self) -> Result<Option<Cow<'_, Self>>, Option<Cow<'_, Self>>> {
        unwrap!(self, Self::Result(result) => result.as_ref().map(borrowed).map_err(borrowed))
    }

    fn unwrap_flags(&self) -> Items<'_, Cow<'_, str>> {
        unwrap!(self, Self::Flags(names) => Box::new(names.iter().map(Cow::from)))
    }
}
