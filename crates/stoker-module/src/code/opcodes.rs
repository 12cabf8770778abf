//! The opcode table: one row for each opcode that Stoker implements, giving its [`Instr`].

use wasmparser as wp;

use crate::Repr::{self, F32, F64, I32, I64, V128};
use crate::instr::Half::{High, Low};
use crate::instr::Shape::{F32x4, F64x2, I8x16, I16x8, I32x4, I64x2};
use crate::instr::Sign::{Signed, Unsigned};
use crate::instr::*;
use crate::{Cast, Contents};

/// Makes each row a function named as `wasmparser` names the opcode, for the decoder to call.
macro_rules! opcodes {
    ($lifetime:lifetime; $($opcode:ident $(($($arg:ident: $ty:ty),*))? => $instr:expr;)*) => {$(
        #[allow(non_snake_case)]
        #[inline(always)]
        pub(crate) fn $opcode<$lifetime>($($($arg: $ty),*)?) -> Instr<$lifetime> {
            $instr
        }
    )*};
}

opcodes! { 'a;
    Unreachable => Instr::Control(Control::Unreachable);
    Nop => Instr::Nop;
    Else => Instr::Control(Control::Else);
    End => Instr::Control(Control::End);
    Return => Instr::Control(Control::Return);
    Block(ty: wp::BlockType) => Instr::Control(Control::Block(block_type(ty)));
    Loop(ty: wp::BlockType) => Instr::Control(Control::Loop(block_type(ty)));
    If(ty: wp::BlockType) => Instr::Control(Control::If(block_type(ty)));
    Br(depth: u32) => Instr::Control(Control::Br(depth));
    BrIf(depth: u32) => Instr::Control(Control::BrIf(depth, Condition::NonZero));
    BrOnNull(depth: u32) => Instr::Control(Control::BrIf(depth, Condition::Null));
    BrOnNonNull(depth: u32) => Instr::Control(Control::BrIf(depth, Condition::NonNull));
    BrTable(table: wp::BrTable<'a>) => Instr::Control(Control::BrTable(table));
    Call(function: u32) => Instr::Control(Control::Call(Callee::Direct(function)));
    CallIndirect(ty: u32, table: u32) => Instr::Control(Control::Call(Callee::Indirect { ty, table }));
    CallRef(ty: u32) => Instr::Control(Control::Call(Callee::Ref { ty }));
    ReturnCall(function: u32) => Instr::Control(Control::ReturnCall(Callee::Direct(function)));
    ReturnCallIndirect(ty: u32, table: u32) => Instr::Control(Control::ReturnCall(Callee::Indirect { ty, table }));
    ReturnCallRef(ty: u32) => Instr::Control(Control::ReturnCall(Callee::Ref { ty }));

    Drop => Instr::Drop;
    Select => Instr::Select;
    TypedSelect(_ty: wp::ValType) => Instr::Select;
    TypedSelectMulti(_refused: Vec<wp::ValType>) => Instr::Select;
    LocalGet(index: u32) => Instr::LocalGet(index);
    LocalSet(index: u32) => Instr::LocalSet(index);
    LocalTee(index: u32) => Instr::LocalTee(index);
    GlobalGet(index: u32) => Instr::GlobalGet(index);
    GlobalSet(index: u32) => Instr::GlobalSet(index);
    MemorySize(index: u32) => Instr::MemorySize(index);
    MemoryFill(index: u32) => Instr::MemoryFill(index);
    TableGet(index: u32) => Instr::TableGet(index);
    TableSet(index: u32) => Instr::TableSet(index);
    TableSize(index: u32) => Instr::TableSize(index);
    MemoryCopy(to: u32, from: u32) => Instr::MemoryCopy { to, from };
    MemoryGrow(index: u32) => runtime(RuntimeOp::MemoryGrow, index, 0);
    DataDrop(index: u32) => runtime(RuntimeOp::DataDrop, index, 0);
    TableGrow(index: u32) => runtime(RuntimeOp::TableGrow, index, 0);
    TableFill(index: u32) => runtime(RuntimeOp::TableFill, index, 0);
    ElemDrop(index: u32) => runtime(RuntimeOp::ElemDrop, index, 0);
    RefFunc(index: u32) => Instr::RefFunc(index);
    MemoryInit(segment: u32, memory: u32) => runtime(RuntimeOp::MemoryInit, memory, segment);
    TableInit(segment: u32, table: u32) => runtime(RuntimeOp::TableInit, table, segment);
    TableCopy(to: u32, from: u32) => runtime(RuntimeOp::TableCopy, to, from);
    RefNull(_ty: wp::HeapType) => Instr::Const(Repr::Ref, 0);
    RefIsNull => Instr::Eqz(I64);
    RefAsNonNull => Instr::RefAsNonNull;

    TryTable(table: wp::TryTable) => Instr::Control(Control::TryTable(block_type(table.ty)));
    Throw(tag: u32) => Instr::Control(Control::Throw { tag });
    ThrowRef => Instr::Control(Control::ThrowRef);
    Try(ty: wp::BlockType) => Instr::Control(Control::Try(block_type(ty)));
    Catch(tag: u32) => Instr::Control(Control::Catch { tag: Some(tag) });
    CatchAll => Instr::Control(Control::Catch { tag: None });
    Delegate(depth: u32) => Instr::Control(Control::Delegate(depth));
    Rethrow(depth: u32) => Instr::Control(Control::Rethrow(depth));

    StructNew(ty: u32) => Instr::Gc(Gc::New(ty, Contents::Fields));
    StructNewDefault(ty: u32) => Instr::Gc(Gc::New(ty, Contents::Default));
    StructGet(ty: u32, field: u32) => Instr::Gc(Gc::StructGet { ty, field, sign: Unsigned });
    StructGetS(ty: u32, field: u32) => Instr::Gc(Gc::StructGet { ty, field, sign: Signed });
    StructGetU(ty: u32, field: u32) => Instr::Gc(Gc::StructGet { ty, field, sign: Unsigned });
    StructSet(ty: u32, field: u32) => Instr::Gc(Gc::StructSet { ty, field });
    ArrayNew(ty: u32) => Instr::Gc(Gc::New(ty, Contents::Repeated));
    ArrayNewDefault(ty: u32) => Instr::Gc(Gc::New(ty, Contents::Default));
    ArrayNewFixed(ty: u32, len: u32) => Instr::Gc(Gc::New(ty, Contents::Elements(len)));
    ArrayNewData(ty: u32, segment: u32) => runtime(RuntimeOp::ArrayNewData, ty, segment);
    ArrayNewElem(ty: u32, segment: u32) => runtime(RuntimeOp::ArrayNewElem, ty, segment);
    ArrayInitData(ty: u32, segment: u32) => runtime(RuntimeOp::ArrayInitData, ty, segment);
    ArrayInitElem(ty: u32, segment: u32) => runtime(RuntimeOp::ArrayInitElem, ty, segment);
    ArrayGet(ty: u32) => Instr::Gc(Gc::ArrayGet(ty, Unsigned));
    ArrayGetS(ty: u32) => Instr::Gc(Gc::ArrayGet(ty, Signed));
    ArrayGetU(ty: u32) => Instr::Gc(Gc::ArrayGet(ty, Unsigned));
    ArraySet(ty: u32) => Instr::Gc(Gc::ArraySet(ty));
    ArrayLen => Instr::Gc(Gc::ArrayLen);
    ArrayFill(ty: u32) => Instr::Gc(Gc::ArrayFill(ty));
    ArrayCopy(to: u32, _from: u32) => Instr::Gc(Gc::ArrayCopy(to));
    RefI31 => Instr::Gc(Gc::I31New);
    I31GetS => Instr::Gc(Gc::I31Get(Signed));
    I31GetU => Instr::Gc(Gc::I31Get(Unsigned));
    RefEq => Instr::Compare(I64, Cmp::Eq);
    AnyConvertExtern => Instr::Nop;
    ExternConvertAny => Instr::Nop;
    RefTestNonNull(heap: wp::HeapType) => Instr::Gc(Gc::Test(Cast::new(heap, false)));
    RefTestNullable(heap: wp::HeapType) => Instr::Gc(Gc::Test(Cast::new(heap, true)));
    RefCastNonNull(heap: wp::HeapType) => Instr::Gc(Gc::Cast(Cast::new(heap, false)));
    RefCastNullable(heap: wp::HeapType) => Instr::Gc(Gc::Cast(Cast::new(heap, true)));
    BrOnCast(depth: u32, _from: wp::RefType, to: wp::RefType) => br_on_cast(depth, to, true);
    BrOnCastFail(depth: u32, _from: wp::RefType, to: wp::RefType) => br_on_cast(depth, to, false);

    I32Load(at: wp::MemArg) => load(I32, 4, Unsigned, at);
    I32Store(at: wp::MemArg) => store(I32, 4, at);
    I32Load8S(at: wp::MemArg) => load(I32, 1, Signed, at);
    I32Load8U(at: wp::MemArg) => load(I32, 1, Unsigned, at);
    I32Store8(at: wp::MemArg) => store(I32, 1, at);
    I32Load16S(at: wp::MemArg) => load(I32, 2, Signed, at);
    I32Load16U(at: wp::MemArg) => load(I32, 2, Unsigned, at);
    I32Store16(at: wp::MemArg) => store(I32, 2, at);
    I64Load(at: wp::MemArg) => load(I64, 8, Unsigned, at);
    I64Store(at: wp::MemArg) => store(I64, 8, at);
    I64Load8S(at: wp::MemArg) => load(I64, 1, Signed, at);
    I64Load8U(at: wp::MemArg) => load(I64, 1, Unsigned, at);
    I64Store8(at: wp::MemArg) => store(I64, 1, at);
    I64Load16S(at: wp::MemArg) => load(I64, 2, Signed, at);
    I64Load16U(at: wp::MemArg) => load(I64, 2, Unsigned, at);
    I64Store16(at: wp::MemArg) => store(I64, 2, at);
    I64Load32S(at: wp::MemArg) => load(I64, 4, Signed, at);
    I64Load32U(at: wp::MemArg) => load(I64, 4, Unsigned, at);
    I64Store32(at: wp::MemArg) => store(I64, 4, at);
    F32Load(at: wp::MemArg) => load(F32, 4, Unsigned, at);
    F32Store(at: wp::MemArg) => store(F32, 4, at);
    F64Load(at: wp::MemArg) => load(F64, 8, Unsigned, at);
    F64Store(at: wp::MemArg) => store(F64, 8, at);
    V128Load(at: wp::MemArg) => load(V128, 16, Unsigned, at);
    V128Store(at: wp::MemArg) => store(V128, 16, at);

    I32Const(value: i32) => Instr::Const(I32, (value as u32).into());
    I64Const(value: i64) => Instr::Const(I64, value as u64);
    F32Const(value: wp::Ieee32) => Instr::Const(F32, value.bits().into());
    F64Const(value: wp::Ieee64) => Instr::Const(F64, value.bits());

    I32Eqz => Instr::Eqz(I32);
    I32Eq => Instr::Compare(I32, Cmp::Eq);
    I32Ne => Instr::Compare(I32, Cmp::Ne);
    I32LtS => Instr::Compare(I32, Cmp::Lt(Signed));
    I32LtU => Instr::Compare(I32, Cmp::Lt(Unsigned));
    I32GtS => Instr::Compare(I32, Cmp::Gt(Signed));
    I32GtU => Instr::Compare(I32, Cmp::Gt(Unsigned));
    I32LeS => Instr::Compare(I32, Cmp::Le(Signed));
    I32LeU => Instr::Compare(I32, Cmp::Le(Unsigned));
    I32GeS => Instr::Compare(I32, Cmp::Ge(Signed));
    I32GeU => Instr::Compare(I32, Cmp::Ge(Unsigned));
    I32Clz => Instr::IntUnary(I32, IntUnary::Clz);
    I32Ctz => Instr::IntUnary(I32, IntUnary::Ctz);
    I32Popcnt => Instr::IntUnary(I32, IntUnary::Popcnt);
    I32Extend8S => Instr::IntUnary(I32, IntUnary::Extend(1));
    I32Extend16S => Instr::IntUnary(I32, IntUnary::Extend(2));
    I32Add => Instr::IntBinary(I32, IntBinary::Add);
    I32Sub => Instr::IntBinary(I32, IntBinary::Sub);
    I32Mul => Instr::IntBinary(I32, IntBinary::Mul);
    I32And => Instr::IntBinary(I32, IntBinary::And);
    I32Or => Instr::IntBinary(I32, IntBinary::Or);
    I32Xor => Instr::IntBinary(I32, IntBinary::Xor);
    I32Shl => Instr::Shift(I32, Shift::Shl);
    I32Rotl => Instr::Shift(I32, Shift::Rotl);
    I32Rotr => Instr::Shift(I32, Shift::Rotr);
    I32ShrS => Instr::Shift(I32, Shift::Shr(Signed));
    I32ShrU => Instr::Shift(I32, Shift::Shr(Unsigned));
    I32DivS => Instr::Divide(I32, Division::Quotient, Signed);
    I32DivU => Instr::Divide(I32, Division::Quotient, Unsigned);
    I32RemS => Instr::Divide(I32, Division::Remainder, Signed);
    I32RemU => Instr::Divide(I32, Division::Remainder, Unsigned);

    I64Eqz => Instr::Eqz(I64);
    I64Eq => Instr::Compare(I64, Cmp::Eq);
    I64Ne => Instr::Compare(I64, Cmp::Ne);
    I64LtS => Instr::Compare(I64, Cmp::Lt(Signed));
    I64LtU => Instr::Compare(I64, Cmp::Lt(Unsigned));
    I64GtS => Instr::Compare(I64, Cmp::Gt(Signed));
    I64GtU => Instr::Compare(I64, Cmp::Gt(Unsigned));
    I64LeS => Instr::Compare(I64, Cmp::Le(Signed));
    I64LeU => Instr::Compare(I64, Cmp::Le(Unsigned));
    I64GeS => Instr::Compare(I64, Cmp::Ge(Signed));
    I64GeU => Instr::Compare(I64, Cmp::Ge(Unsigned));
    I64Clz => Instr::IntUnary(I64, IntUnary::Clz);
    I64Ctz => Instr::IntUnary(I64, IntUnary::Ctz);
    I64Popcnt => Instr::IntUnary(I64, IntUnary::Popcnt);
    I64Extend8S => Instr::IntUnary(I64, IntUnary::Extend(1));
    I64Extend16S => Instr::IntUnary(I64, IntUnary::Extend(2));
    I64Extend32S => Instr::IntUnary(I64, IntUnary::Extend(4));
    I64Add => Instr::IntBinary(I64, IntBinary::Add);
    I64Sub => Instr::IntBinary(I64, IntBinary::Sub);
    I64Mul => Instr::IntBinary(I64, IntBinary::Mul);
    I64And => Instr::IntBinary(I64, IntBinary::And);
    I64Or => Instr::IntBinary(I64, IntBinary::Or);
    I64Xor => Instr::IntBinary(I64, IntBinary::Xor);
    I64Shl => Instr::Shift(I64, Shift::Shl);
    I64Rotl => Instr::Shift(I64, Shift::Rotl);
    I64Rotr => Instr::Shift(I64, Shift::Rotr);
    I64ShrS => Instr::Shift(I64, Shift::Shr(Signed));
    I64ShrU => Instr::Shift(I64, Shift::Shr(Unsigned));
    I64DivS => Instr::Divide(I64, Division::Quotient, Signed);
    I64DivU => Instr::Divide(I64, Division::Quotient, Unsigned);
    I64RemS => Instr::Divide(I64, Division::Remainder, Signed);
    I64RemU => Instr::Divide(I64, Division::Remainder, Unsigned);

    F32Eq => Instr::Compare(F32, Cmp::Eq);
    F32Ne => Instr::Compare(F32, Cmp::Ne);
    F32Lt => Instr::Compare(F32, Cmp::Lt(Signed));
    F32Gt => Instr::Compare(F32, Cmp::Gt(Signed));
    F32Le => Instr::Compare(F32, Cmp::Le(Signed));
    F32Ge => Instr::Compare(F32, Cmp::Ge(Signed));
    F32Abs => Instr::FloatUnary(F32, FloatUnary::Abs);
    F32Neg => Instr::FloatUnary(F32, FloatUnary::Neg);
    F32Sqrt => Instr::FloatUnary(F32, FloatUnary::Sqrt);
    F32Ceil => Instr::FloatUnary(F32, FloatUnary::Ceil);
    F32Floor => Instr::FloatUnary(F32, FloatUnary::Floor);
    F32Trunc => Instr::FloatUnary(F32, FloatUnary::Trunc);
    F32Nearest => Instr::FloatUnary(F32, FloatUnary::Nearest);
    F32Add => Instr::FloatBinary(F32, FloatBinary::Add);
    F32Sub => Instr::FloatBinary(F32, FloatBinary::Sub);
    F32Mul => Instr::FloatBinary(F32, FloatBinary::Mul);
    F32Div => Instr::FloatBinary(F32, FloatBinary::Div);
    F32Min => Instr::FloatBinary(F32, FloatBinary::Min);
    F32Max => Instr::FloatBinary(F32, FloatBinary::Max);
    F32Copysign => Instr::FloatBinary(F32, FloatBinary::Copysign);

    F64Eq => Instr::Compare(F64, Cmp::Eq);
    F64Ne => Instr::Compare(F64, Cmp::Ne);
    F64Lt => Instr::Compare(F64, Cmp::Lt(Signed));
    F64Gt => Instr::Compare(F64, Cmp::Gt(Signed));
    F64Le => Instr::Compare(F64, Cmp::Le(Signed));
    F64Ge => Instr::Compare(F64, Cmp::Ge(Signed));
    F64Abs => Instr::FloatUnary(F64, FloatUnary::Abs);
    F64Neg => Instr::FloatUnary(F64, FloatUnary::Neg);
    F64Sqrt => Instr::FloatUnary(F64, FloatUnary::Sqrt);
    F64Ceil => Instr::FloatUnary(F64, FloatUnary::Ceil);
    F64Floor => Instr::FloatUnary(F64, FloatUnary::Floor);
    F64Trunc => Instr::FloatUnary(F64, FloatUnary::Trunc);
    F64Nearest => Instr::FloatUnary(F64, FloatUnary::Nearest);
    F64Add => Instr::FloatBinary(F64, FloatBinary::Add);
    F64Sub => Instr::FloatBinary(F64, FloatBinary::Sub);
    F64Mul => Instr::FloatBinary(F64, FloatBinary::Mul);
    F64Div => Instr::FloatBinary(F64, FloatBinary::Div);
    F64Min => Instr::FloatBinary(F64, FloatBinary::Min);
    F64Max => Instr::FloatBinary(F64, FloatBinary::Max);
    F64Copysign => Instr::FloatBinary(F64, FloatBinary::Copysign);

    I32WrapI64 => convert(I32, I64, Conversion::Wrap);
    I64ExtendI32S => convert(I64, I32, Conversion::Extend(Signed));
    I64ExtendI32U => convert(I64, I32, Conversion::Extend(Unsigned));
    I32TruncF32S => convert(I32, F32, Conversion::Trunc(Signed));
    I32TruncSatF32S => convert(I32, F32, Conversion::TruncSat(Signed));
    F32ConvertI32S => convert(F32, I32, Conversion::FromInt(Signed));
    I32TruncF32U => convert(I32, F32, Conversion::Trunc(Unsigned));
    I32TruncSatF32U => convert(I32, F32, Conversion::TruncSat(Unsigned));
    F32ConvertI32U => convert(F32, I32, Conversion::FromInt(Unsigned));
    I32TruncF64S => convert(I32, F64, Conversion::Trunc(Signed));
    I32TruncSatF64S => convert(I32, F64, Conversion::TruncSat(Signed));
    F64ConvertI32S => convert(F64, I32, Conversion::FromInt(Signed));
    I32TruncF64U => convert(I32, F64, Conversion::Trunc(Unsigned));
    I32TruncSatF64U => convert(I32, F64, Conversion::TruncSat(Unsigned));
    F64ConvertI32U => convert(F64, I32, Conversion::FromInt(Unsigned));
    I64TruncF32S => convert(I64, F32, Conversion::Trunc(Signed));
    I64TruncSatF32S => convert(I64, F32, Conversion::TruncSat(Signed));
    F32ConvertI64S => convert(F32, I64, Conversion::FromInt(Signed));
    I64TruncF32U => convert(I64, F32, Conversion::Trunc(Unsigned));
    I64TruncSatF32U => convert(I64, F32, Conversion::TruncSat(Unsigned));
    F32ConvertI64U => convert(F32, I64, Conversion::FromInt(Unsigned));
    I64TruncF64S => convert(I64, F64, Conversion::Trunc(Signed));
    I64TruncSatF64S => convert(I64, F64, Conversion::TruncSat(Signed));
    F64ConvertI64S => convert(F64, I64, Conversion::FromInt(Signed));
    I64TruncF64U => convert(I64, F64, Conversion::Trunc(Unsigned));
    I64TruncSatF64U => convert(I64, F64, Conversion::TruncSat(Unsigned));
    F64ConvertI64U => convert(F64, I64, Conversion::FromInt(Unsigned));
    F32DemoteF64 => convert(F32, F64, Conversion::Resize);
    F64PromoteF32 => convert(F64, F32, Conversion::Resize);
    I32ReinterpretF32 => convert(I32, F32, Conversion::Reinterpret);
    I64ReinterpretF64 => convert(I64, F64, Conversion::Reinterpret);
    F32ReinterpretI32 => convert(F32, I32, Conversion::Reinterpret);
    F64ReinterpretI64 => convert(F64, I64, Conversion::Reinterpret);

    V128Const(value: wp::V128) => Instr::Simd(Simd::Const(*value.bytes()));
    V128Load8x8S(at: wp::MemArg) => Instr::Simd(Simd::LoadExtend(I16x8, Signed, mem_arg(at)));
    V128Load8x8U(at: wp::MemArg) => Instr::Simd(Simd::LoadExtend(I16x8, Unsigned, mem_arg(at)));
    V128Load16x4S(at: wp::MemArg) => Instr::Simd(Simd::LoadExtend(I32x4, Signed, mem_arg(at)));
    V128Load16x4U(at: wp::MemArg) => Instr::Simd(Simd::LoadExtend(I32x4, Unsigned, mem_arg(at)));
    V128Load32x2S(at: wp::MemArg) => Instr::Simd(Simd::LoadExtend(I64x2, Signed, mem_arg(at)));
    V128Load32x2U(at: wp::MemArg) => Instr::Simd(Simd::LoadExtend(I64x2, Unsigned, mem_arg(at)));
    V128Load8Splat(at: wp::MemArg) => Instr::Simd(Simd::LoadSplat(I8x16, mem_arg(at)));
    V128Load8Lane(at: wp::MemArg, lane: u8) => Instr::Simd(Simd::LoadLane(I8x16, mem_arg(at), lane));
    V128Store8Lane(at: wp::MemArg, lane: u8) => Instr::Simd(Simd::StoreLane(I8x16, mem_arg(at), lane));
    V128Load16Splat(at: wp::MemArg) => Instr::Simd(Simd::LoadSplat(I16x8, mem_arg(at)));
    V128Load16Lane(at: wp::MemArg, lane: u8) => Instr::Simd(Simd::LoadLane(I16x8, mem_arg(at), lane));
    V128Store16Lane(at: wp::MemArg, lane: u8) => Instr::Simd(Simd::StoreLane(I16x8, mem_arg(at), lane));
    V128Load32Splat(at: wp::MemArg) => Instr::Simd(Simd::LoadSplat(I32x4, mem_arg(at)));
    V128Load32Zero(at: wp::MemArg) => Instr::Simd(Simd::LoadZero(I32x4, mem_arg(at)));
    V128Load32Lane(at: wp::MemArg, lane: u8) => Instr::Simd(Simd::LoadLane(I32x4, mem_arg(at), lane));
    V128Store32Lane(at: wp::MemArg, lane: u8) => Instr::Simd(Simd::StoreLane(I32x4, mem_arg(at), lane));
    V128Load64Splat(at: wp::MemArg) => Instr::Simd(Simd::LoadSplat(I64x2, mem_arg(at)));
    V128Load64Zero(at: wp::MemArg) => Instr::Simd(Simd::LoadZero(I64x2, mem_arg(at)));
    V128Load64Lane(at: wp::MemArg, lane: u8) => Instr::Simd(Simd::LoadLane(I64x2, mem_arg(at), lane));
    V128Store64Lane(at: wp::MemArg, lane: u8) => Instr::Simd(Simd::StoreLane(I64x2, mem_arg(at), lane));
    V128Not => Instr::Simd(Simd::Unary(I8x16, VectorUnary::Not));
    V128And => Instr::Simd(Simd::Binary(I8x16, VectorBinary::And));
    V128AndNot => Instr::Simd(Simd::Binary(I8x16, VectorBinary::AndNot));
    V128Or => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Or));
    V128Xor => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Xor));
    V128Bitselect => Instr::Simd(Simd::Bitselect);
    V128AnyTrue => Instr::Simd(Simd::AnyTrue);

    I8x16Splat => Instr::Simd(Simd::Splat(I8x16));
    I8x16ExtractLaneS(lane: u8) => Instr::Simd(Simd::ExtractLane(I8x16, Signed, lane));
    I8x16ExtractLaneU(lane: u8) => Instr::Simd(Simd::ExtractLane(I8x16, Unsigned, lane));
    I8x16ReplaceLane(lane: u8) => Instr::Simd(Simd::ReplaceLane(I8x16, lane));
    I8x16Eq => Instr::Simd(Simd::Compare(I8x16, Cmp::Eq));
    I8x16Ne => Instr::Simd(Simd::Compare(I8x16, Cmp::Ne));
    I8x16LtS => Instr::Simd(Simd::Compare(I8x16, Cmp::Lt(Signed)));
    I8x16LtU => Instr::Simd(Simd::Compare(I8x16, Cmp::Lt(Unsigned)));
    I8x16GtS => Instr::Simd(Simd::Compare(I8x16, Cmp::Gt(Signed)));
    I8x16GtU => Instr::Simd(Simd::Compare(I8x16, Cmp::Gt(Unsigned)));
    I8x16LeS => Instr::Simd(Simd::Compare(I8x16, Cmp::Le(Signed)));
    I8x16LeU => Instr::Simd(Simd::Compare(I8x16, Cmp::Le(Unsigned)));
    I8x16GeS => Instr::Simd(Simd::Compare(I8x16, Cmp::Ge(Signed)));
    I8x16GeU => Instr::Simd(Simd::Compare(I8x16, Cmp::Ge(Unsigned)));
    I8x16AllTrue => Instr::Simd(Simd::AllTrue(I8x16));
    I8x16Bitmask => Instr::Simd(Simd::Bitmask(I8x16));
    I8x16Shl => Instr::Simd(Simd::Shift(I8x16, Shift::Shl));
    I8x16ShrS => Instr::Simd(Simd::Shift(I8x16, Shift::Shr(Signed)));
    I8x16ShrU => Instr::Simd(Simd::Shift(I8x16, Shift::Shr(Unsigned)));
    I8x16Abs => Instr::Simd(Simd::Unary(I8x16, VectorUnary::Abs));
    I8x16Neg => Instr::Simd(Simd::Unary(I8x16, VectorUnary::Neg));
    I8x16Add => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Add));
    I8x16Sub => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Sub));
    I8x16AddSatS => Instr::Simd(Simd::Binary(I8x16, VectorBinary::AddSat(Signed)));
    I8x16SubSatS => Instr::Simd(Simd::Binary(I8x16, VectorBinary::SubSat(Signed)));
    I8x16NarrowI16x8S => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Narrow(Signed)));
    I8x16MinS => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Min(Signed)));
    I8x16MaxS => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Max(Signed)));
    I8x16AddSatU => Instr::Simd(Simd::Binary(I8x16, VectorBinary::AddSat(Unsigned)));
    I8x16SubSatU => Instr::Simd(Simd::Binary(I8x16, VectorBinary::SubSat(Unsigned)));
    I8x16NarrowI16x8U => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Narrow(Unsigned)));
    I8x16MinU => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Min(Unsigned)));
    I8x16MaxU => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Max(Unsigned)));
    I8x16AvgrU => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Average));
    I8x16Popcnt => Instr::Simd(Simd::Unary(I8x16, VectorUnary::Popcnt));
    I8x16Swizzle => Instr::Simd(Simd::Binary(I8x16, VectorBinary::Swizzle));
    I8x16Shuffle(lanes: [u8; 16]) => Instr::Simd(Simd::Shuffle(lanes));

    I16x8Splat => Instr::Simd(Simd::Splat(I16x8));
    I16x8ExtractLaneS(lane: u8) => Instr::Simd(Simd::ExtractLane(I16x8, Signed, lane));
    I16x8ExtractLaneU(lane: u8) => Instr::Simd(Simd::ExtractLane(I16x8, Unsigned, lane));
    I16x8ReplaceLane(lane: u8) => Instr::Simd(Simd::ReplaceLane(I16x8, lane));
    I16x8Eq => Instr::Simd(Simd::Compare(I16x8, Cmp::Eq));
    I16x8Ne => Instr::Simd(Simd::Compare(I16x8, Cmp::Ne));
    I16x8LtS => Instr::Simd(Simd::Compare(I16x8, Cmp::Lt(Signed)));
    I16x8LtU => Instr::Simd(Simd::Compare(I16x8, Cmp::Lt(Unsigned)));
    I16x8GtS => Instr::Simd(Simd::Compare(I16x8, Cmp::Gt(Signed)));
    I16x8GtU => Instr::Simd(Simd::Compare(I16x8, Cmp::Gt(Unsigned)));
    I16x8LeS => Instr::Simd(Simd::Compare(I16x8, Cmp::Le(Signed)));
    I16x8LeU => Instr::Simd(Simd::Compare(I16x8, Cmp::Le(Unsigned)));
    I16x8GeS => Instr::Simd(Simd::Compare(I16x8, Cmp::Ge(Signed)));
    I16x8GeU => Instr::Simd(Simd::Compare(I16x8, Cmp::Ge(Unsigned)));
    I16x8AllTrue => Instr::Simd(Simd::AllTrue(I16x8));
    I16x8Bitmask => Instr::Simd(Simd::Bitmask(I16x8));
    I16x8Shl => Instr::Simd(Simd::Shift(I16x8, Shift::Shl));
    I16x8ShrS => Instr::Simd(Simd::Shift(I16x8, Shift::Shr(Signed)));
    I16x8ShrU => Instr::Simd(Simd::Shift(I16x8, Shift::Shr(Unsigned)));
    I16x8Abs => Instr::Simd(Simd::Unary(I16x8, VectorUnary::Abs));
    I16x8Neg => Instr::Simd(Simd::Unary(I16x8, VectorUnary::Neg));
    I16x8Add => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Add));
    I16x8Sub => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Sub));
    I16x8Mul => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Mul));
    I16x8AddSatS => Instr::Simd(Simd::Binary(I16x8, VectorBinary::AddSat(Signed)));
    I16x8SubSatS => Instr::Simd(Simd::Binary(I16x8, VectorBinary::SubSat(Signed)));
    I16x8NarrowI32x4S => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Narrow(Signed)));
    I16x8MinS => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Min(Signed)));
    I16x8MaxS => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Max(Signed)));
    I16x8ExtendLowI8x16S => Instr::Simd(Simd::Unary(I16x8, VectorUnary::Extend(Low, Signed)));
    I16x8ExtMulLowI8x16S => Instr::Simd(Simd::Binary(I16x8, VectorBinary::ExtMul(Low, Signed)));
    I16x8ExtendHighI8x16S => Instr::Simd(Simd::Unary(I16x8, VectorUnary::Extend(High, Signed)));
    I16x8ExtMulHighI8x16S => Instr::Simd(Simd::Binary(I16x8, VectorBinary::ExtMul(High, Signed)));
    I16x8ExtAddPairwiseI8x16S => Instr::Simd(Simd::Unary(I16x8, VectorUnary::ExtAddPairwise(Signed)));
    I16x8AddSatU => Instr::Simd(Simd::Binary(I16x8, VectorBinary::AddSat(Unsigned)));
    I16x8SubSatU => Instr::Simd(Simd::Binary(I16x8, VectorBinary::SubSat(Unsigned)));
    I16x8NarrowI32x4U => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Narrow(Unsigned)));
    I16x8MinU => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Min(Unsigned)));
    I16x8MaxU => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Max(Unsigned)));
    I16x8ExtendLowI8x16U => Instr::Simd(Simd::Unary(I16x8, VectorUnary::Extend(Low, Unsigned)));
    I16x8ExtMulLowI8x16U => Instr::Simd(Simd::Binary(I16x8, VectorBinary::ExtMul(Low, Unsigned)));
    I16x8ExtendHighI8x16U => Instr::Simd(Simd::Unary(I16x8, VectorUnary::Extend(High, Unsigned)));
    I16x8ExtMulHighI8x16U => Instr::Simd(Simd::Binary(I16x8, VectorBinary::ExtMul(High, Unsigned)));
    I16x8ExtAddPairwiseI8x16U => Instr::Simd(Simd::Unary(I16x8, VectorUnary::ExtAddPairwise(Unsigned)));
    I16x8AvgrU => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Average));
    I16x8Q15MulrSatS => Instr::Simd(Simd::Binary(I16x8, VectorBinary::Q15MulrSat));

    I32x4Splat => Instr::Simd(Simd::Splat(I32x4));
    I32x4ExtractLane(lane: u8) => Instr::Simd(Simd::ExtractLane(I32x4, Unsigned, lane));
    I32x4ReplaceLane(lane: u8) => Instr::Simd(Simd::ReplaceLane(I32x4, lane));
    I32x4Eq => Instr::Simd(Simd::Compare(I32x4, Cmp::Eq));
    I32x4Ne => Instr::Simd(Simd::Compare(I32x4, Cmp::Ne));
    I32x4LtS => Instr::Simd(Simd::Compare(I32x4, Cmp::Lt(Signed)));
    I32x4LtU => Instr::Simd(Simd::Compare(I32x4, Cmp::Lt(Unsigned)));
    I32x4GtS => Instr::Simd(Simd::Compare(I32x4, Cmp::Gt(Signed)));
    I32x4GtU => Instr::Simd(Simd::Compare(I32x4, Cmp::Gt(Unsigned)));
    I32x4LeS => Instr::Simd(Simd::Compare(I32x4, Cmp::Le(Signed)));
    I32x4LeU => Instr::Simd(Simd::Compare(I32x4, Cmp::Le(Unsigned)));
    I32x4GeS => Instr::Simd(Simd::Compare(I32x4, Cmp::Ge(Signed)));
    I32x4GeU => Instr::Simd(Simd::Compare(I32x4, Cmp::Ge(Unsigned)));
    I32x4AllTrue => Instr::Simd(Simd::AllTrue(I32x4));
    I32x4Bitmask => Instr::Simd(Simd::Bitmask(I32x4));
    I32x4Shl => Instr::Simd(Simd::Shift(I32x4, Shift::Shl));
    I32x4ShrS => Instr::Simd(Simd::Shift(I32x4, Shift::Shr(Signed)));
    I32x4ShrU => Instr::Simd(Simd::Shift(I32x4, Shift::Shr(Unsigned)));
    I32x4Abs => Instr::Simd(Simd::Unary(I32x4, VectorUnary::Abs));
    I32x4Neg => Instr::Simd(Simd::Unary(I32x4, VectorUnary::Neg));
    I32x4Add => Instr::Simd(Simd::Binary(I32x4, VectorBinary::Add));
    I32x4Sub => Instr::Simd(Simd::Binary(I32x4, VectorBinary::Sub));
    I32x4Mul => Instr::Simd(Simd::Binary(I32x4, VectorBinary::Mul));
    I32x4MinS => Instr::Simd(Simd::Binary(I32x4, VectorBinary::Min(Signed)));
    I32x4MaxS => Instr::Simd(Simd::Binary(I32x4, VectorBinary::Max(Signed)));
    I32x4ExtendLowI16x8S => Instr::Simd(Simd::Unary(I32x4, VectorUnary::Extend(Low, Signed)));
    I32x4ExtMulLowI16x8S => Instr::Simd(Simd::Binary(I32x4, VectorBinary::ExtMul(Low, Signed)));
    I32x4ExtendHighI16x8S => Instr::Simd(Simd::Unary(I32x4, VectorUnary::Extend(High, Signed)));
    I32x4ExtMulHighI16x8S => Instr::Simd(Simd::Binary(I32x4, VectorBinary::ExtMul(High, Signed)));
    I32x4ExtAddPairwiseI16x8S => Instr::Simd(Simd::Unary(I32x4, VectorUnary::ExtAddPairwise(Signed)));
    I32x4TruncSatF32x4S => Instr::Simd(Simd::Unary(I32x4, VectorUnary::TruncSat(Signed)));
    I32x4TruncSatF64x2SZero => Instr::Simd(Simd::Unary(I32x4, VectorUnary::TruncSatZero(Signed)));
    I32x4MinU => Instr::Simd(Simd::Binary(I32x4, VectorBinary::Min(Unsigned)));
    I32x4MaxU => Instr::Simd(Simd::Binary(I32x4, VectorBinary::Max(Unsigned)));
    I32x4ExtendLowI16x8U => Instr::Simd(Simd::Unary(I32x4, VectorUnary::Extend(Low, Unsigned)));
    I32x4ExtMulLowI16x8U => Instr::Simd(Simd::Binary(I32x4, VectorBinary::ExtMul(Low, Unsigned)));
    I32x4ExtendHighI16x8U => Instr::Simd(Simd::Unary(I32x4, VectorUnary::Extend(High, Unsigned)));
    I32x4ExtMulHighI16x8U => Instr::Simd(Simd::Binary(I32x4, VectorBinary::ExtMul(High, Unsigned)));
    I32x4ExtAddPairwiseI16x8U => Instr::Simd(Simd::Unary(I32x4, VectorUnary::ExtAddPairwise(Unsigned)));
    I32x4TruncSatF32x4U => Instr::Simd(Simd::Unary(I32x4, VectorUnary::TruncSat(Unsigned)));
    I32x4TruncSatF64x2UZero => Instr::Simd(Simd::Unary(I32x4, VectorUnary::TruncSatZero(Unsigned)));
    I32x4DotI16x8S => Instr::Simd(Simd::Binary(I32x4, VectorBinary::Dot));

    I64x2Splat => Instr::Simd(Simd::Splat(I64x2));
    I64x2ExtractLane(lane: u8) => Instr::Simd(Simd::ExtractLane(I64x2, Unsigned, lane));
    I64x2ReplaceLane(lane: u8) => Instr::Simd(Simd::ReplaceLane(I64x2, lane));
    I64x2Eq => Instr::Simd(Simd::Compare(I64x2, Cmp::Eq));
    I64x2Ne => Instr::Simd(Simd::Compare(I64x2, Cmp::Ne));
    I64x2LtS => Instr::Simd(Simd::Compare(I64x2, Cmp::Lt(Signed)));
    I64x2GtS => Instr::Simd(Simd::Compare(I64x2, Cmp::Gt(Signed)));
    I64x2LeS => Instr::Simd(Simd::Compare(I64x2, Cmp::Le(Signed)));
    I64x2GeS => Instr::Simd(Simd::Compare(I64x2, Cmp::Ge(Signed)));
    I64x2AllTrue => Instr::Simd(Simd::AllTrue(I64x2));
    I64x2Bitmask => Instr::Simd(Simd::Bitmask(I64x2));
    I64x2Shl => Instr::Simd(Simd::Shift(I64x2, Shift::Shl));
    I64x2ShrS => Instr::Simd(Simd::Shift(I64x2, Shift::Shr(Signed)));
    I64x2ShrU => Instr::Simd(Simd::Shift(I64x2, Shift::Shr(Unsigned)));
    I64x2Abs => Instr::Simd(Simd::Unary(I64x2, VectorUnary::Abs));
    I64x2Neg => Instr::Simd(Simd::Unary(I64x2, VectorUnary::Neg));
    I64x2Add => Instr::Simd(Simd::Binary(I64x2, VectorBinary::Add));
    I64x2Sub => Instr::Simd(Simd::Binary(I64x2, VectorBinary::Sub));
    I64x2Mul => Instr::Simd(Simd::Binary(I64x2, VectorBinary::Mul));
    I64x2ExtendLowI32x4S => Instr::Simd(Simd::Unary(I64x2, VectorUnary::Extend(Low, Signed)));
    I64x2ExtMulLowI32x4S => Instr::Simd(Simd::Binary(I64x2, VectorBinary::ExtMul(Low, Signed)));
    I64x2ExtendHighI32x4S => Instr::Simd(Simd::Unary(I64x2, VectorUnary::Extend(High, Signed)));
    I64x2ExtMulHighI32x4S => Instr::Simd(Simd::Binary(I64x2, VectorBinary::ExtMul(High, Signed)));
    I64x2ExtendLowI32x4U => Instr::Simd(Simd::Unary(I64x2, VectorUnary::Extend(Low, Unsigned)));
    I64x2ExtMulLowI32x4U => Instr::Simd(Simd::Binary(I64x2, VectorBinary::ExtMul(Low, Unsigned)));
    I64x2ExtendHighI32x4U => Instr::Simd(Simd::Unary(I64x2, VectorUnary::Extend(High, Unsigned)));
    I64x2ExtMulHighI32x4U => Instr::Simd(Simd::Binary(I64x2, VectorBinary::ExtMul(High, Unsigned)));

    F32x4Splat => Instr::Simd(Simd::Splat(F32x4));
    F32x4ExtractLane(lane: u8) => Instr::Simd(Simd::ExtractLane(F32x4, Unsigned, lane));
    F32x4ReplaceLane(lane: u8) => Instr::Simd(Simd::ReplaceLane(F32x4, lane));
    F32x4Eq => Instr::Simd(Simd::Compare(F32x4, Cmp::Eq));
    F32x4Ne => Instr::Simd(Simd::Compare(F32x4, Cmp::Ne));
    F32x4Lt => Instr::Simd(Simd::Compare(F32x4, Cmp::Lt(Signed)));
    F32x4Gt => Instr::Simd(Simd::Compare(F32x4, Cmp::Gt(Signed)));
    F32x4Le => Instr::Simd(Simd::Compare(F32x4, Cmp::Le(Signed)));
    F32x4Ge => Instr::Simd(Simd::Compare(F32x4, Cmp::Ge(Signed)));
    F32x4Abs => Instr::Simd(Simd::FloatUnary(F32x4, FloatUnary::Abs));
    F32x4Neg => Instr::Simd(Simd::FloatUnary(F32x4, FloatUnary::Neg));
    F32x4Sqrt => Instr::Simd(Simd::FloatUnary(F32x4, FloatUnary::Sqrt));
    F32x4Ceil => Instr::Simd(Simd::FloatUnary(F32x4, FloatUnary::Ceil));
    F32x4Floor => Instr::Simd(Simd::FloatUnary(F32x4, FloatUnary::Floor));
    F32x4Trunc => Instr::Simd(Simd::FloatUnary(F32x4, FloatUnary::Trunc));
    F32x4Nearest => Instr::Simd(Simd::FloatUnary(F32x4, FloatUnary::Nearest));
    F32x4Add => Instr::Simd(Simd::FloatBinary(F32x4, FloatBinary::Add));
    F32x4Sub => Instr::Simd(Simd::FloatBinary(F32x4, FloatBinary::Sub));
    F32x4Mul => Instr::Simd(Simd::FloatBinary(F32x4, FloatBinary::Mul));
    F32x4Div => Instr::Simd(Simd::FloatBinary(F32x4, FloatBinary::Div));
    F32x4Min => Instr::Simd(Simd::FloatBinary(F32x4, FloatBinary::Min));
    F32x4Max => Instr::Simd(Simd::FloatBinary(F32x4, FloatBinary::Max));
    F32x4PMin => Instr::Simd(Simd::Binary(F32x4, VectorBinary::PMin));
    F32x4PMax => Instr::Simd(Simd::Binary(F32x4, VectorBinary::PMax));
    F32x4ConvertI32x4S => Instr::Simd(Simd::Unary(F32x4, VectorUnary::FromInt(Signed)));
    F32x4ConvertI32x4U => Instr::Simd(Simd::Unary(F32x4, VectorUnary::FromInt(Unsigned)));
    F32x4DemoteF64x2Zero => Instr::Simd(Simd::Unary(F32x4, VectorUnary::Resize));

    F64x2Splat => Instr::Simd(Simd::Splat(F64x2));
    F64x2ExtractLane(lane: u8) => Instr::Simd(Simd::ExtractLane(F64x2, Unsigned, lane));
    F64x2ReplaceLane(lane: u8) => Instr::Simd(Simd::ReplaceLane(F64x2, lane));
    F64x2Eq => Instr::Simd(Simd::Compare(F64x2, Cmp::Eq));
    F64x2Ne => Instr::Simd(Simd::Compare(F64x2, Cmp::Ne));
    F64x2Lt => Instr::Simd(Simd::Compare(F64x2, Cmp::Lt(Signed)));
    F64x2Gt => Instr::Simd(Simd::Compare(F64x2, Cmp::Gt(Signed)));
    F64x2Le => Instr::Simd(Simd::Compare(F64x2, Cmp::Le(Signed)));
    F64x2Ge => Instr::Simd(Simd::Compare(F64x2, Cmp::Ge(Signed)));
    F64x2Abs => Instr::Simd(Simd::FloatUnary(F64x2, FloatUnary::Abs));
    F64x2Neg => Instr::Simd(Simd::FloatUnary(F64x2, FloatUnary::Neg));
    F64x2Sqrt => Instr::Simd(Simd::FloatUnary(F64x2, FloatUnary::Sqrt));
    F64x2Ceil => Instr::Simd(Simd::FloatUnary(F64x2, FloatUnary::Ceil));
    F64x2Floor => Instr::Simd(Simd::FloatUnary(F64x2, FloatUnary::Floor));
    F64x2Trunc => Instr::Simd(Simd::FloatUnary(F64x2, FloatUnary::Trunc));
    F64x2Nearest => Instr::Simd(Simd::FloatUnary(F64x2, FloatUnary::Nearest));
    F64x2Add => Instr::Simd(Simd::FloatBinary(F64x2, FloatBinary::Add));
    F64x2Sub => Instr::Simd(Simd::FloatBinary(F64x2, FloatBinary::Sub));
    F64x2Mul => Instr::Simd(Simd::FloatBinary(F64x2, FloatBinary::Mul));
    F64x2Div => Instr::Simd(Simd::FloatBinary(F64x2, FloatBinary::Div));
    F64x2Min => Instr::Simd(Simd::FloatBinary(F64x2, FloatBinary::Min));
    F64x2Max => Instr::Simd(Simd::FloatBinary(F64x2, FloatBinary::Max));
    F64x2PMin => Instr::Simd(Simd::Binary(F64x2, VectorBinary::PMin));
    F64x2PMax => Instr::Simd(Simd::Binary(F64x2, VectorBinary::PMax));
    F64x2ConvertLowI32x4S => Instr::Simd(Simd::Unary(F64x2, VectorUnary::FromInt(Signed)));
    F64x2ConvertLowI32x4U => Instr::Simd(Simd::Unary(F64x2, VectorUnary::FromInt(Unsigned)));
    F64x2PromoteLowF32x4 => Instr::Simd(Simd::Unary(F64x2, VectorUnary::Resize));

    // Each relaxed operator is given one of its allowed results, on every processor.
    I8x16RelaxedSwizzle => I8x16Swizzle();
    I32x4RelaxedTruncF32x4S => I32x4TruncSatF32x4S();
    I32x4RelaxedTruncF32x4U => I32x4TruncSatF32x4U();
    I32x4RelaxedTruncF64x2SZero => I32x4TruncSatF64x2SZero();
    I32x4RelaxedTruncF64x2UZero => I32x4TruncSatF64x2UZero();
    I8x16RelaxedLaneselect => V128Bitselect();
    I16x8RelaxedLaneselect => V128Bitselect();
    I32x4RelaxedLaneselect => V128Bitselect();
    I64x2RelaxedLaneselect => V128Bitselect();
    F32x4RelaxedMadd => Instr::Simd(Simd::MulAdd(F32x4, FloatBinary::Add));
    F32x4RelaxedNmadd => Instr::Simd(Simd::MulAdd(F32x4, FloatBinary::Sub));
    F32x4RelaxedMin => F32x4PMin();
    F32x4RelaxedMax => F32x4PMax();
    F64x2RelaxedMadd => Instr::Simd(Simd::MulAdd(F64x2, FloatBinary::Add));
    F64x2RelaxedNmadd => Instr::Simd(Simd::MulAdd(F64x2, FloatBinary::Sub));
    F64x2RelaxedMin => F64x2PMin();
    F64x2RelaxedMax => F64x2PMax();
    I16x8RelaxedQ15mulrS => I16x8Q15MulrSatS();
    I16x8RelaxedDotI8x16I7x16S => Instr::Simd(Simd::DotBytes);
    I32x4RelaxedDotI8x16I7x16AddS => Instr::Simd(Simd::DotBytesAdd);

    AtomicFence(_ordering: wp::Ordering) => Instr::Fence;
    MemoryAtomicNotify(at: wp::MemArg) => Instr::Futex(RuntimeOp::MemoryNotify, mem_arg(at));
    MemoryAtomicWait32(at: wp::MemArg) => Instr::Futex(RuntimeOp::MemoryWait32, mem_arg(at));
    MemoryAtomicWait64(at: wp::MemArg) => Instr::Futex(RuntimeOp::MemoryWait64, mem_arg(at));
    I32AtomicLoad(at: wp::MemArg) => atomic(Atomic::Load, I32, 4, at);
    I32AtomicLoad8U(at: wp::MemArg) => atomic(Atomic::Load, I32, 1, at);
    I32AtomicLoad16U(at: wp::MemArg) => atomic(Atomic::Load, I32, 2, at);
    I64AtomicLoad(at: wp::MemArg) => atomic(Atomic::Load, I64, 8, at);
    I64AtomicLoad8U(at: wp::MemArg) => atomic(Atomic::Load, I64, 1, at);
    I64AtomicLoad16U(at: wp::MemArg) => atomic(Atomic::Load, I64, 2, at);
    I64AtomicLoad32U(at: wp::MemArg) => atomic(Atomic::Load, I64, 4, at);
    I32AtomicStore(at: wp::MemArg) => atomic(Atomic::Store, I32, 4, at);
    I32AtomicStore8(at: wp::MemArg) => atomic(Atomic::Store, I32, 1, at);
    I32AtomicStore16(at: wp::MemArg) => atomic(Atomic::Store, I32, 2, at);
    I64AtomicStore(at: wp::MemArg) => atomic(Atomic::Store, I64, 8, at);
    I64AtomicStore8(at: wp::MemArg) => atomic(Atomic::Store, I64, 1, at);
    I64AtomicStore16(at: wp::MemArg) => atomic(Atomic::Store, I64, 2, at);
    I64AtomicStore32(at: wp::MemArg) => atomic(Atomic::Store, I64, 4, at);
    I32AtomicRmwAdd(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Add), I32, 4, at);
    I32AtomicRmw8AddU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Add), I32, 1, at);
    I32AtomicRmw16AddU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Add), I32, 2, at);
    I64AtomicRmwAdd(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Add), I64, 8, at);
    I64AtomicRmw8AddU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Add), I64, 1, at);
    I64AtomicRmw16AddU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Add), I64, 2, at);
    I64AtomicRmw32AddU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Add), I64, 4, at);
    I32AtomicRmwSub(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Sub), I32, 4, at);
    I32AtomicRmw8SubU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Sub), I32, 1, at);
    I32AtomicRmw16SubU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Sub), I32, 2, at);
    I64AtomicRmwSub(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Sub), I64, 8, at);
    I64AtomicRmw8SubU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Sub), I64, 1, at);
    I64AtomicRmw16SubU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Sub), I64, 2, at);
    I64AtomicRmw32SubU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Sub), I64, 4, at);
    I32AtomicRmwAnd(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::And), I32, 4, at);
    I32AtomicRmw8AndU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::And), I32, 1, at);
    I32AtomicRmw16AndU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::And), I32, 2, at);
    I64AtomicRmwAnd(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::And), I64, 8, at);
    I64AtomicRmw8AndU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::And), I64, 1, at);
    I64AtomicRmw16AndU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::And), I64, 2, at);
    I64AtomicRmw32AndU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::And), I64, 4, at);
    I32AtomicRmwOr(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Or), I32, 4, at);
    I32AtomicRmw8OrU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Or), I32, 1, at);
    I32AtomicRmw16OrU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Or), I32, 2, at);
    I64AtomicRmwOr(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Or), I64, 8, at);
    I64AtomicRmw8OrU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Or), I64, 1, at);
    I64AtomicRmw16OrU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Or), I64, 2, at);
    I64AtomicRmw32OrU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Or), I64, 4, at);
    I32AtomicRmwXor(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Xor), I32, 4, at);
    I32AtomicRmw8XorU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Xor), I32, 1, at);
    I32AtomicRmw16XorU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Xor), I32, 2, at);
    I64AtomicRmwXor(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Xor), I64, 8, at);
    I64AtomicRmw8XorU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Xor), I64, 1, at);
    I64AtomicRmw16XorU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Xor), I64, 2, at);
    I64AtomicRmw32XorU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Xor), I64, 4, at);
    I32AtomicRmwXchg(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Exchange), I32, 4, at);
    I32AtomicRmw8XchgU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Exchange), I32, 1, at);
    I32AtomicRmw16XchgU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Exchange), I32, 2, at);
    I64AtomicRmwXchg(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Exchange), I64, 8, at);
    I64AtomicRmw8XchgU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Exchange), I64, 1, at);
    I64AtomicRmw16XchgU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Exchange), I64, 2, at);
    I64AtomicRmw32XchgU(at: wp::MemArg) => atomic(Atomic::Rmw(Rmw::Exchange), I64, 4, at);
    I32AtomicRmwCmpxchg(at: wp::MemArg) => atomic(Atomic::CompareExchange, I32, 4, at);
    I32AtomicRmw8CmpxchgU(at: wp::MemArg) => atomic(Atomic::CompareExchange, I32, 1, at);
    I32AtomicRmw16CmpxchgU(at: wp::MemArg) => atomic(Atomic::CompareExchange, I32, 2, at);
    I64AtomicRmwCmpxchg(at: wp::MemArg) => atomic(Atomic::CompareExchange, I64, 8, at);
    I64AtomicRmw8CmpxchgU(at: wp::MemArg) => atomic(Atomic::CompareExchange, I64, 1, at);
    I64AtomicRmw16CmpxchgU(at: wp::MemArg) => atomic(Atomic::CompareExchange, I64, 2, at);
    I64AtomicRmw32CmpxchgU(at: wp::MemArg) => atomic(Atomic::CompareExchange, I64, 4, at);

    I64Add128 => Instr::Wide(Wide::Add);
    I64Sub128 => Instr::Wide(Wide::Sub);
    I64MulWideS => Instr::Wide(Wide::Mul(Signed));
    I64MulWideU => Instr::Wide(Wide::Mul(Unsigned));
}

fn br_on_cast<'a>(depth: u32, to: wp::RefType, on_success: bool) -> Instr<'a> {
    let cast = Cast::new(to.heap_type(), to.is_nullable());
    Instr::Control(Control::BrIf(depth, Condition::Cast { cast, on_success }))
}

#[inline(always)]
fn load<'a>(repr: Repr, bytes: u8, sign: Sign, at: wp::MemArg) -> Instr<'a> {
    Instr::Load(Access { repr, bytes, sign }, mem_arg(at))
}

#[inline(always)]
fn store<'a>(repr: Repr, bytes: u8, at: wp::MemArg) -> Instr<'a> {
    Instr::Store(Access { repr, bytes, sign: Unsigned }, mem_arg(at))
}

#[inline(always)]
fn atomic<'a>(op: Atomic, repr: Repr, bytes: u8, at: wp::MemArg) -> Instr<'a> {
    Instr::Atomic(op, Access { repr, bytes, sign: Unsigned }, mem_arg(at))
}

#[inline(always)]
fn runtime<'a>(op: RuntimeOp, subject: u32, source: u32) -> Instr<'a> {
    Instr::Runtime { op, subject, source }
}

#[inline(always)]
fn convert<'a>(to: Repr, from: Repr, how: Conversion) -> Instr<'a> {
    Instr::Convert { to, from, how }
}

/// Validation refuses an access to an array, so what becomes of its index does not matter.
#[inline(always)]
fn mem_arg(at: wp::MemArg) -> MemArg {
    let (wp::MemArgTarget::Memory(memory) | wp::MemArgTarget::Array(memory)) = at.target;
    MemArg { memory, offset: at.offset }
}

#[inline(always)]
fn block_type(ty: wp::BlockType) -> BlockType {
    match ty {
        wp::BlockType::Empty => BlockType::Empty,
        wp::BlockType::Type(ty) => BlockType::Value(repr(ty)),
        wp::BlockType::FuncType(index) => BlockType::Func(index),
    }
}

#[inline(always)]
pub(crate) fn repr(ty: wp::ValType) -> Repr {
    match ty {
        wp::ValType::I32 => I32,
        wp::ValType::I64 => I64,
        wp::ValType::Ref(_) => Repr::Ref,
        wp::ValType::F32 => F32,
        wp::ValType::F64 => F64,
        wp::ValType::V128 => V128,
    }
}
