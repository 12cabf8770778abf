//! A script's arguments, and the patterns that it expects of results.

use anyhow::{bail, ensure};
use stoker::{ExternRef, Store, Val};
use wast::core::{AbstractHeapType, HeapType, NanPattern, V128Pattern, WastArgCore, WastRetCore};
use wast::token::{F32, F64};
use wast::{WastArg, WastRet};

pub fn argument(store: &mut Store<()>, argument: &WastArg<'_>) -> anyhow::Result<Val> {
    let WastArg::Core(argument) = argument else { bail!("a core function cannot take a component's value") };
    Ok(match argument {
        WastArgCore::I32(value) => Val::I32(*value),
        WastArgCore::I64(value) => Val::I64(*value),
        WastArgCore::F32(value) => Val::F32(value.bits),
        WastArgCore::F64(value) => Val::F64(value.bits),
        WastArgCore::V128(value) => Val::V128(u128::from_le_bytes(value.to_le_bytes())),
        WastArgCore::RefNull(heap) => null(heap),
        WastArgCore::RefExtern(number) => Val::ExternRef(Some(ExternRef::new(store, *number)?)),
        WastArgCore::RefHost(number) => Val::AnyRef(Some(ExternRef::new(store, *number)?.into())),
    })
}

fn null(heap: &HeapType<'_>) -> Val {
    use AbstractHeapType::*;
    match heap {
        HeapType::Abstract { ty: Extern | NoExtern, .. } => Val::ExternRef(Option::None),
        HeapType::Abstract { ty: Exn | NoExn, .. } => Val::ExnRef(Option::None),
        HeapType::Abstract { ty: Any | Eq | Struct | Array | I31 | None, .. } => Val::AnyRef(Option::None),
        _ => Val::FuncRef(Option::None),
    }
}

pub fn compare(store: &Store<()>, found: &[Val], expected: &[WastRet<'_>]) -> anyhow::Result<()> {
    let agrees =
        |(&found, expected): (&Val, &WastRet<'_>)| matches!(expected, WastRet::Core(it) if fits(store, found, it));
    ensure!(
        found.len() == expected.len() && found.iter().zip(expected).all(agrees),
        "expected {expected:?}, found {found:?}"
    );
    Ok(())
}

fn fits(store: &Store<()>, found: Val, pattern: &WastRetCore<'_>) -> bool {
    match (found, pattern) {
        (_, WastRetCore::Either(choices)) => choices.iter().any(|choice| fits(store, found, choice)),
        (Val::I32(found), WastRetCore::I32(expected)) => found == *expected,
        (Val::I64(found), WastRetCore::I64(expected)) => found == *expected,
        (Val::F32(bits), WastRetCore::F32(pattern)) => f32_fits(bits, pattern),
        (Val::F64(bits), WastRetCore::F64(pattern)) => f64_fits(bits, pattern),
        (Val::V128(bits), WastRetCore::V128(pattern)) => vector_fits(bits, pattern),
        (
            Val::FuncRef(None) | Val::ExternRef(None) | Val::AnyRef(None) | Val::ExnRef(None),
            WastRetCore::RefNull(heap),
        ) => heap.as_ref().is_none_or(|it| null(it) == found),
        (Val::FuncRef(Some(_)), WastRetCore::RefFunc(_)) => true,
        (Val::ExternRef(Some(found)), WastRetCore::RefExtern(expected)) => {
            expected.is_none_or(|number| is_host_value(store, found, number))
        }
        (Val::AnyRef(Some(found)), pattern) => match pattern {
            WastRetCore::RefAny => true,
            WastRetCore::RefHost(number) => is_host_value(store, found.into(), *number),
            WastRetCore::RefEq => found.is_struct(store) || found.is_array(store) || found.as_i31(store).is_some(),
            WastRetCore::RefStruct => found.is_struct(store),
            WastRetCore::RefArray => found.is_array(store),
            WastRetCore::RefI31 => found.as_i31(store).is_some(),
            _ => false,
        },
        _ => false,
    }
}

fn is_host_value(store: &Store<()>, found: ExternRef, number: u32) -> bool {
    found.data(store).and_then(|data| data.downcast_ref()) == Some(&number)
}

fn f32_fits(bits: u32, pattern: &NanPattern<F32>) -> bool {
    const QUIET_NAN: u32 = 0x7fc0_0000;
    match pattern {
        NanPattern::CanonicalNan => bits << 1 == QUIET_NAN << 1,
        NanPattern::ArithmeticNan => bits & QUIET_NAN == QUIET_NAN,
        NanPattern::Value(expected) => bits == expected.bits,
    }
}

fn f64_fits(bits: u64, pattern: &NanPattern<F64>) -> bool {
    const QUIET_NAN: u64 = 0x7ff8 << 48;
    match pattern {
        NanPattern::CanonicalNan => bits << 1 == QUIET_NAN << 1,
        NanPattern::ArithmeticNan => bits & QUIET_NAN == QUIET_NAN,
        NanPattern::Value(expected) => bits == expected.bits,
    }
}

fn vector_fits(bits: u128, pattern: &V128Pattern) -> bool {
    fn all<T>(bits: u128, lanes: &[T], fits: impl Fn(u128, &T) -> bool) -> bool {
        lanes.iter().enumerate().all(|(index, lane)| fits(bits >> (index * 128 / lanes.len()), lane))
    }
    match pattern {
        V128Pattern::I8x16(lanes) => all(bits, lanes, |found, &lane| found as i8 == lane),
        V128Pattern::I16x8(lanes) => all(bits, lanes, |found, &lane| found as i16 == lane),
        V128Pattern::I32x4(lanes) => all(bits, lanes, |found, &lane| found as i32 == lane),
        V128Pattern::I64x2(lanes) => all(bits, lanes, |found, &lane| found as i64 == lane),
        V128Pattern::F32x4(lanes) => all(bits, lanes, |found, lane| f32_fits(found as u32, lane)),
        V128Pattern::F64x2(lanes) => all(bits, lanes, |found, lane| f64_fits(found as u64, lane)),
    }
}
