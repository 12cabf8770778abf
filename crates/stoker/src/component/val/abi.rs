//! Lifting and lowering a [`Val`].

use super::Val;
use crate::Result;
use crate::component::abi::{Fields, LiftContext, LowerContext, Place};
use crate::component::types::Members;
use crate::component::{Lift, Lower, Type};

impl Val {
    pub(in crate::component) fn lift(cx: &mut LiftContext<'_>, ty: &Type, from: Place) -> Result<Self> {
        Ok(match ty {
            Type::Bool => Self::Bool(cx.scalar(from)?),
            Type::S8 => Self::S8(cx.scalar(from)?),
            Type::U8 => Self::U8(cx.scalar(from)?),
            Type::S16 => Self::S16(cx.scalar(from)?),
            Type::U16 => Self::U16(cx.scalar(from)?),
            Type::S32 => Self::S32(cx.scalar(from)?),
            Type::U32 => Self::U32(cx.scalar(from)?),
            Type::S64 => Self::S64(cx.scalar(from)?),
            Type::U64 => Self::U64(cx.scalar(from)?),
            Type::Float32 => Self::Float32(cx.scalar(from)?),
            Type::Float64 => Self::Float64(cx.scalar(from)?),
            Type::Char => Self::Char(cx.scalar(from)?),
            Type::String => Self::String(cx.string(from)?),
            Type::List(list) => {
                let span = cx.list(from, list.ty().layout())?;
                Self::List(lift_all(cx, span.len, (0..span.len).map(|index| (list.ty(), span.place(index))))?)
            }
            Type::Record(record) => {
                let fields = record.0.names().zip(Self::lift_fields(cx, Fields::new(ty, from))?);
                Self::Record(fields.map(|(name, field)| Ok((own(cx, name)?, field))).collect::<Result<_>>()?)
            }
            Type::Tuple(_) => Self::Tuple(Self::lift_fields(cx, Fields::new(ty, from))?),
            Type::Variant(variant) => {
                let (case, payload) = lift_case(cx, &variant.0, from)?;
                Self::Variant(own(cx, &variant.0.names[case])?, payload)
            }
            Type::Enum(cases) => {
                let case = cx.case(from, cases.0.cases())?;
                Self::Enum(own(cx, &cases.0.names[case])?)
            }
            Type::Option(option) => Self::Option(lift_case(cx, &option.0, from)?.1),
            Type::Result(result) => match lift_case(cx, &result.0, from)? {
                (0, payload) => Self::Result(Ok(payload)),
                (_, payload) => Self::Result(Err(payload)),
            },
            Type::Flags(flags) => {
                let bits = cx.flags(from, flags.names().len());
                let set = flags.names().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
                Self::Flags(set.map(|(_, name)| own(cx, name)).collect::<Result<_>>()?)
            }
            Type::Own(_) | Type::Borrow(_) => Self::Resource(Lift::lift(cx, ty, from)?),
        })
    }

    pub(in crate::component) fn lift_fields(cx: &mut LiftContext<'_>, fields: Fields<'_>) -> Result<Vec<Self>> {
        lift_all(cx, fields.ty.member_types().len(), fields)
    }

    /// It must have been [checked](Self::check).
    fn lower(&self, cx: &mut LowerContext<'_>, ty: &Type, to: Place) -> Result<()> {
        match self {
            Self::Bool(value) => value.lower(cx, ty, to),
            Self::S8(value) => value.lower(cx, ty, to),
            Self::U8(value) => value.lower(cx, ty, to),
            Self::S16(value) => value.lower(cx, ty, to),
            Self::U16(value) => value.lower(cx, ty, to),
            Self::S32(value) => value.lower(cx, ty, to),
            Self::U32(value) => value.lower(cx, ty, to),
            Self::S64(value) => value.lower(cx, ty, to),
            Self::U64(value) => value.lower(cx, ty, to),
            Self::Float32(value) => value.lower(cx, ty, to),
            Self::Float64(value) => value.lower(cx, ty, to),
            Self::Char(value) => value.lower(cx, ty, to),
            Self::String(value) => value.lower(cx, ty, to),
            Self::Resource(value) => value.lower(cx, ty, to),
            Self::List(items) => {
                let element = &ty.member_types()[0];
                let span = cx.list(to, items.len(), element.layout())?;
                items.iter().enumerate().try_for_each(|(index, item)| item.lower(cx, element, span.place(index)))
            }
            Self::Record(fields) => Self::lower_fields(fields.iter().map(|it| &it.1), cx, Fields::new(ty, to)),
            Self::Tuple(fields) => Self::lower_fields(fields, cx, Fields::new(ty, to)),
            Self::Variant(..) | Self::Enum(_) | Self::Option(_) | Self::Result(_) => {
                let (members, case, payload) = self.case(ty).expect("it has been checked");
                cx.case(to, members.cases(), case);
                payload.map_or(Ok(()), |payload| payload.lower(cx, &members.types[case], to.payload(members.layout)))
            }
            Self::Flags(names) => {
                let members = ty.members().expect("it has been checked");
                let bits = names.iter().filter_map(|name| members.position(name)).fold(0, |bits, bit| bits | 1 << bit);
                cx.flags(to, members.names.len(), bits);
                Ok(())
            }
        }
    }

    pub(in crate::component) fn lower_fields<'a>(
        values: impl IntoIterator<Item = &'a Self>,
        cx: &mut LowerContext<'_>,
        fields: Fields<'_>,
    ) -> Result<()> {
        values.into_iter().zip(fields).try_for_each(|(value, (ty, to))| value.lower(cx, ty, to))
    }
}

fn lift_all<'a>(
    cx: &mut LiftContext<'_>,
    len: usize,
    places: impl Iterator<Item = (&'a Type, Place)>,
) -> Result<Vec<Val>> {
    cx.charge(len * size_of::<Val>())?;
    let mut values = Vec::with_capacity(len);
    for (ty, from) in places {
        values.push(Val::lift(cx, ty, from)?);
    }
    Ok(values)
}

fn lift_case(cx: &mut LiftContext<'_>, members: &Members, from: Place) -> Result<(usize, Option<Box<Val>>)> {
    let case = cx.case(from, members.cases())?;
    let Some(ty) = members.payload(case) else { return Ok((case, None)) };
    cx.charge(size_of::<Val>())?;
    Ok((case, Some(Box::new(Val::lift(cx, ty, from.payload(members.layout))?))))
}

/// A name is the guest's choice too, and each value has its own copy.
fn own(cx: &mut LiftContext<'_>, name: &str) -> Result<String> {
    cx.charge(size_of::<String>() + name.len())?;
    Ok(name.into())
}
