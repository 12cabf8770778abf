//! What a script needs for components: their values, and its words for their traps.

use anyhow::{bail, ensure};
use stoker::component::{AbiTrap, Val};
use wast::component::WastVal;
use wast::core::{NanPattern, WastArgCore, WastRetCore};
use wast::{WastArg, WastRet};

/// A float reads as a core value, since both are written alike.
pub fn argument(argument: &WastArg<'_>) -> anyhow::Result<Val> {
    match argument {
        WastArg::Component(argument) => value(argument),
        WastArg::Core(WastArgCore::F32(float)) => value(&WastVal::F32(*float)),
        WastArg::Core(WastArgCore::F64(float)) => value(&WastVal::F64(*float)),
        _ => bail!("a component's function cannot take a core value"),
    }
}

pub fn compare(found: Option<&Val>, expected: &[WastRet<'_>]) -> anyhow::Result<()> {
    let expected = expected.iter().map(result).collect::<anyhow::Result<Vec<Val>>>()?;
    // As text, every NaN is like every other, and the two zeros differ.
    let (expected, found) = (format!("{expected:?}"), format!("{:?}", Vec::from_iter(found.map(in_order))));
    ensure!(expected == found, "expected {expected}, found {found}");
    Ok(())
}

fn result(result: &WastRet<'_>) -> anyhow::Result<Val> {
    match result {
        WastRet::Component(result) => value(result).map(|value| in_order(&value)),
        WastRet::Core(WastRetCore::F32(NanPattern::Value(float))) => value(&WastVal::F32(*float)),
        WastRet::Core(WastRetCore::F64(NanPattern::Value(float))) => value(&WastVal::F64(*float)),
        WastRet::Core(WastRetCore::F32(_)) => Ok(Val::Float32(f32::NAN)),
        WastRet::Core(WastRetCore::F64(_)) => Ok(Val::Float64(f64::NAN)),
        _ => bail!("a component's function cannot return a core value"),
    }
}

/// The same value with each set of flags sorted, since a script may list them in any order.
fn in_order(value: &Val) -> Val {
    let boxed = |payload: &Option<Box<Val>>| payload.as_deref().map(in_order).map(Box::new);
    match value {
        Val::Flags(names) => Val::Flags(Vec::from_iter(std::collections::BTreeSet::from_iter(names.clone()))),
        Val::List(items) => Val::List(items.iter().map(in_order).collect()),
        Val::Tuple(fields) => Val::Tuple(fields.iter().map(in_order).collect()),
        Val::Record(fields) => Val::Record(fields.iter().map(|(name, it)| (name.clone(), in_order(it))).collect()),
        Val::Variant(case, payload) => Val::Variant(case.clone(), boxed(payload)),
        Val::Option(payload) => Val::Option(boxed(payload)),
        Val::Result(result) => Val::Result(result.as_ref().map(boxed).map_err(boxed)),
        other => other.clone(),
    }
}

fn value(written: &WastVal<'_>) -> anyhow::Result<Val> {
    let all = |values: &[WastVal<'_>]| values.iter().map(value).collect::<anyhow::Result<_>>();
    let boxed = |payload: &Option<Box<WastVal<'_>>>| payload.as_deref().map(|it| value(it).map(Box::new)).transpose();
    Ok(match written {
        WastVal::Bool(it) => Val::Bool(*it),
        WastVal::U8(it) => Val::U8(*it),
        WastVal::S8(it) => Val::S8(*it),
        WastVal::U16(it) => Val::U16(*it),
        WastVal::S16(it) => Val::S16(*it),
        WastVal::U32(it) => Val::U32(*it),
        WastVal::S32(it) => Val::S32(*it),
        WastVal::U64(it) => Val::U64(*it),
        WastVal::S64(it) => Val::S64(*it),
        WastVal::F32(it) => Val::Float32(f32::from_bits(it.bits)),
        WastVal::F64(it) => Val::Float64(f64::from_bits(it.bits)),
        WastVal::Char(it) => Val::Char(*it),
        WastVal::String(it) => Val::String(it.to_string()),
        WastVal::List(items) => Val::List(all(items)?),
        WastVal::Tuple(fields) => Val::Tuple(all(fields)?),
        WastVal::Record(fields) => {
            let fields = fields.iter().map(|(name, field)| Ok((name.to_string(), value(field)?)));
            Val::Record(fields.collect::<anyhow::Result<_>>()?)
        }
        WastVal::Variant(case, payload) => Val::Variant(case.to_string(), boxed(payload)?),
        WastVal::Enum(case) => Val::Enum(case.to_string()),
        WastVal::Option(payload) => Val::Option(boxed(payload)?),
        WastVal::Result(Ok(payload)) => Val::Result(Ok(boxed(payload)?)),
        WastVal::Result(Err(payload)) => Val::Result(Err(boxed(payload)?)),
        WastVal::Flags(names) => Val::Flags(names.iter().map(ToString::to_string).collect()),
        WastVal::Map(_) => bail!("maps are not supported"),
    })
}

/// The words by which the specification's scripts know a trap, where they are not ours.
pub fn phrases(trap: AbiTrap) -> &'static [&'static str] {
    match trap {
        AbiTrap::Unaligned { .. } => &["unaligned pointer", "not aligned"],
        AbiTrap::OutOfBounds { .. } => &["out of bounds", "out-of-bounds", "beyond end of memory"],
        AbiTrap::InvalidChar(_) => &["invalid `char`"],
        AbiTrap::InvalidString(_) => &["utf-8", "utf-16", "utf8", "utf16"],
        AbiTrap::InvalidDiscriminant { .. } => &["discriminant"],
        AbiTrap::WrongHandleType(_) => &["used with the wrong type"],
        AbiTrap::HandleIsLent(_) => &["while borrowed"],
        AbiTrap::BorrowsRemain => &["borrow handles still remain"],
        _ => &[],
    }
}
