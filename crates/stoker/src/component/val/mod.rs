//! Values whose types are known only at run time.

mod abi;
mod invocation;
mod wave;

use super::types::{Members, abridged};
use super::{ResourceAny, Type};
use crate::{Error, Result};

/// A value of any of the component model's types. A record has its fields in the order of its type.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Val {
    Bool(bool),
    S8(i8),
    U8(u8),
    S16(i16),
    U16(u16),
    S32(i32),
    U32(u32),
    S64(i64),
    U64(u64),
    Float32(f32),
    Float64(f64),
    Char(char),
    String(String),
    List(Vec<Val>),
    Record(Vec<(String, Val)>),
    Tuple(Vec<Val>),
    Variant(String, Option<Box<Val>>),
    Enum(String),
    Option(Option<Box<Val>>),
    Result(Result<Option<Box<Val>>, Option<Box<Val>>>),
    Flags(Vec<String>),
    Resource(ResourceAny),
}

impl Val {
    /// Which case of a variant's type it is, and its payload. The same goes for an enum, an option and a result.
    fn case<'a>(&self, ty: &'a Type) -> Option<(&'a Members, usize, Option<&Self>)> {
        let members = ty.members()?;
        let (case, payload) = match (self, ty) {
            (Self::Variant(name, payload), Type::Variant(_)) => (members.position(name)?, payload),
            (Self::Enum(name), Type::Enum(_)) => (members.position(name)?, &None),
            (Self::Option(payload), Type::Option(_)) => (payload.is_some().into(), payload),
            (Self::Result(Ok(payload)), Type::Result(_)) => (0, payload),
            (Self::Result(Err(payload)), Type::Result(_)) => (1, payload),
            _ => return None,
        };
        (payload.is_some() == members.payload(case).is_some()).then_some((members, case, payload.as_deref()))
    }

    /// Whether it is of a type, so that it can be lowered.
    pub(super) fn check(
        &self,
        ty: &Type,
        check_handle: &mut dyn FnMut(ResourceAny, &Type) -> Result<()>,
    ) -> Result<()> {
        match (self, ty) {
            (Self::Bool(_), Type::Bool)
            | (Self::S8(_), Type::S8)
            | (Self::U8(_), Type::U8)
            | (Self::S16(_), Type::S16)
            | (Self::U16(_), Type::U16)
            | (Self::S32(_), Type::S32)
            | (Self::U32(_), Type::U32)
            | (Self::S64(_), Type::S64)
            | (Self::U64(_), Type::U64)
            | (Self::Float32(_), Type::Float32)
            | (Self::Float64(_), Type::Float64)
            | (Self::Char(_), Type::Char)
            | (Self::String(_), Type::String) => Ok(()),
            (Self::List(items), Type::List(list)) => items.iter().try_for_each(|it| it.check(list.ty(), check_handle)),
            (Self::Record(fields), Type::Record(record)) if record.0.names().eq(fields.iter().map(|it| &*it.0)) => {
                fields.iter().zip(ty.member_types()).try_for_each(|((_, field), ty)| field.check(ty, check_handle))
            }
            (Self::Tuple(fields), Type::Tuple(tuple)) if fields.len() == tuple.types().len() => {
                fields.iter().zip(tuple.types()).try_for_each(|(field, ty)| field.check(ty, check_handle))
            }
            (Self::Flags(names), Type::Flags(flags)) if names.iter().all(|it| flags.0.position(it).is_some()) => Ok(()),
            (Self::Resource(handle), Type::Own(_) | Type::Borrow(_)) => check_handle(*handle, ty),
            _ => match self.case(ty) {
                Some((members, case, Some(payload))) => payload.check(&members.types[case], check_handle),
                Some((.., None)) => Ok(()),
                None => {
                    let found = abridged(&format_args!("{self:?}"));
                    Err(Error::usage(format!("expected {}, found {found}", abridged(ty))))
                }
            },
        }
    }
}
