//! The short way, for the instructions that make up nearly all of any program.
//!
//! One is checked here only if all its operands are in the [`Top`], and have just the types that it asks for. The validator
//! would then pop and push the same, so it need not hear of it. Blocks and the other branches are only read here.

use wasmparser::{self as wp, VisitOperator};

use super::top::{Number, Top};
use super::{Decoder, MAX_OPERANDS, Sink};
use crate::code::instr::Instr;
use crate::code::opcodes;
use crate::{FuncType, Opcode, Repr, Result, leb};

const EMPTY_BLOCK: u8 = 0x40;

impl<'m> Decoder<'m> {
    /// Feeds `sink` the instructions that begin before `limit`, or stops at one that must take the general way.
    pub(super) fn run_common(&mut self, limit: usize, sink: &mut impl Sink<'m>) -> Result<()> {
        let (module, mut offset, mut top) = (self.module, self.offset, self.top);
        let (bytes, limit) = (module.bytes(), if self.has_room() { limit } else { 0 });
        let address = module.memories.first().map_or(Number::NONE, |it| Number::of(Repr::of_index(it.is_64)));

        while offset < limit {
            let Some(window) = bytes.get(offset..).and_then(<[u8]>::first_chunk::<10>) else { break };
            let immediate = |at| leb::word(window, at).expect("the window has room");

            // Ends the loop unless there is a value.
            macro_rules! need {
                ($option:expr) => {{
                    let Some(value) = $option else { break };
                    value
                }};
            }
            // Passes on an instruction whose immediates are so long, and which leaves `$top`.
            macro_rules! accept {
                ($opcode:ident($($arg:expr),*), $len:expr, $top:expr) => {{
                    let next = offset + 1 + $len;
                    top = need!($top.filter(|_| next <= self.end));
                    sink.instr(offset as u32, Opcode::$opcode, opcodes::$opcode($($arg),*));
                    offset = next;
                }};
            }
            // The same for one that the validator must see.
            macro_rules! validate {
                ($opcode:ident($($arg:expr),*), $len:expr, $visit:ident) => {{
                    let next = need!(Some(offset + 1 + $len).filter(|&next| next <= self.end));
                    top.hand_over(&mut self.validator, offset as u64)?;
                    self.validator.visitor(offset as u64).$visit($($arg),*)?;
                    sink.instr(offset as u32, Opcode::$opcode, opcodes::$opcode($($arg),*));
                    offset = next;
                    need!(self.has_room().then_some(()));
                }};
            }
            macro_rules! local {
                () => {{
                    let (index, len) = need!(leb::small_u32(immediate(1)));
                    (index, len, *need!(self.locals.get(index as usize)))
                }};
            }
            macro_rules! dispatch {
                (accesses: $($byte:literal $access:ident,)*; arithmetic: $($code:literal $op:ident,)*; $($rest:tt)*) => {
                    match window[0] {
                        $($byte => {
                            let (align, (at, len)) = (window[1], need!(leb::u32(immediate(2))));
                            let target = wp::MemArgTarget::Memory(0);
                            let at = wp::MemArg { align, max_align: align, offset: at.into(), target, ordering: None };
                            accept!($access(at), 1 + len, access(top, &opcodes::$access(at), align, address))
                        })*
                        $($code => accept!($op(), 0, arithmetic(top, &opcodes::$op())),)*
                        $($rest)*
                    }
                };
            }

            let is_empty_block = window[1] == EMPTY_BLOCK;
            dispatch! {
                accesses:
                0x28 I32Load, 0x29 I64Load, 0x2a F32Load, 0x2b F64Load, 0x2c I32Load8S, 0x2d I32Load8U,
                0x2e I32Load16S, 0x2f I32Load16U, 0x30 I64Load8S, 0x31 I64Load8U, 0x32 I64Load16S, 0x33 I64Load16U,
                0x34 I64Load32S, 0x35 I64Load32U, 0x36 I32Store, 0x37 I64Store, 0x38 F32Store, 0x39 F64Store,
                0x3a I32Store8, 0x3b I32Store16, 0x3c I64Store8, 0x3d I64Store16, 0x3e I64Store32,;

                arithmetic:
                0x45 I32Eqz, 0x46 I32Eq, 0x47 I32Ne, 0x48 I32LtS, 0x49 I32LtU, 0x4a I32GtS, 0x4b I32GtU, 0x4c I32LeS,
                0x4d I32LeU, 0x4e I32GeS, 0x4f I32GeU, 0x50 I64Eqz, 0x51 I64Eq, 0x52 I64Ne, 0x53 I64LtS, 0x54 I64LtU,
                0x55 I64GtS, 0x56 I64GtU, 0x57 I64LeS, 0x58 I64LeU, 0x59 I64GeS, 0x5a I64GeU, 0x5b F32Eq, 0x5c F32Ne,
                0x5d F32Lt, 0x5e F32Gt, 0x5f F32Le, 0x60 F32Ge, 0x61 F64Eq, 0x62 F64Ne, 0x63 F64Lt, 0x64 F64Gt,
                0x65 F64Le, 0x66 F64Ge, 0x67 I32Clz, 0x68 I32Ctz, 0x69 I32Popcnt, 0x6a I32Add, 0x6b I32Sub,
                0x6c I32Mul, 0x6d I32DivS, 0x6e I32DivU, 0x6f I32RemS, 0x70 I32RemU, 0x71 I32And, 0x72 I32Or,
                0x73 I32Xor, 0x74 I32Shl, 0x75 I32ShrS, 0x76 I32ShrU, 0x77 I32Rotl, 0x78 I32Rotr, 0x79 I64Clz,
                0x7a I64Ctz, 0x7b I64Popcnt, 0x7c I64Add, 0x7d I64Sub, 0x7e I64Mul, 0x7f I64DivS, 0x80 I64DivU,
                0x81 I64RemS, 0x82 I64RemU, 0x83 I64And, 0x84 I64Or, 0x85 I64Xor, 0x86 I64Shl, 0x87 I64ShrS,
                0x88 I64ShrU, 0x89 I64Rotl, 0x8a I64Rotr, 0x8b F32Abs, 0x8c F32Neg, 0x8d F32Ceil, 0x8e F32Floor,
                0x8f F32Trunc, 0x90 F32Nearest, 0x91 F32Sqrt, 0x92 F32Add, 0x93 F32Sub, 0x94 F32Mul, 0x95 F32Div,
                0x96 F32Min, 0x97 F32Max, 0x98 F32Copysign, 0x99 F64Abs, 0x9a F64Neg, 0x9b F64Ceil, 0x9c F64Floor,
                0x9d F64Trunc, 0x9e F64Nearest, 0x9f F64Sqrt, 0xa0 F64Add, 0xa1 F64Sub, 0xa2 F64Mul, 0xa3 F64Div,
                0xa4 F64Min, 0xa5 F64Max, 0xa6 F64Copysign, 0xa7 I32WrapI64, 0xa8 I32TruncF32S, 0xa9 I32TruncF32U,
                0xaa I32TruncF64S, 0xab I32TruncF64U, 0xac I64ExtendI32S, 0xad I64ExtendI32U, 0xae I64TruncF32S,
                0xaf I64TruncF32U, 0xb0 I64TruncF64S, 0xb1 I64TruncF64U, 0xb2 F32ConvertI32S, 0xb3 F32ConvertI32U,
                0xb4 F32ConvertI64S, 0xb5 F32ConvertI64U, 0xb6 F32DemoteF64, 0xb7 F64ConvertI32S, 0xb8 F64ConvertI32U,
                0xb9 F64ConvertI64S, 0xba F64ConvertI64U, 0xbb F64PromoteF32, 0xbc I32ReinterpretF32,
                0xbd I64ReinterpretF64, 0xbe F32ReinterpretI32, 0xbf F64ReinterpretI64, 0xc0 I32Extend8S,
                0xc1 I32Extend16S, 0xc2 I64Extend8S, 0xc3 I64Extend16S, 0xc4 I64Extend32S,;

                0x00 => validate!(Unreachable(), 0, visit_unreachable),
                0x01 => accept!(Nop(), 0, Some(top)),
                0x02 if is_empty_block => validate!(Block(wp::BlockType::Empty), 1, visit_block),
                0x03 if is_empty_block => validate!(Loop(wp::BlockType::Empty), 1, visit_loop),
                0x04 if is_empty_block => validate!(If(wp::BlockType::Empty), 1, visit_if),
                0x0b => validate!(End(), 0, visit_end),
                0x0c => {
                    let (depth, len) = need!(leb::small_u32(immediate(1)));
                    validate!(Br(depth), len, visit_br)
                }
                0x0d => {
                    let (depth, len) = need!(leb::small_u32(immediate(1)));
                    let target = need!(self.validator.get_control_frame(depth as usize));
                    accept!(BrIf(depth), len, top.pop(Number::I32).filter(|_| target.block_type == wp::BlockType::Empty))
                }
                0x0f => validate!(Return(), 0, visit_return),
                0x10 => {
                    let (function, len) = need!(leb::u32(immediate(1)));
                    let ty = *need!(module.functions.get(function as usize));
                    accept!(Call(function), len, call(top, &module.types[ty as usize]))
                }
                0x1a => accept!(Drop(), 0, top.pop_any().map(|(rest, _)| rest)),
                0x1b => accept!(Select(), 0, select(top)),
                0x20 => {
                    let (index, len, number) = local!();
                    accept!(LocalGet(index), len, top.push(number))
                }
                0x21 => {
                    let (index, len, number) = local!();
                    accept!(LocalSet(index), len, top.pop(number))
                }
                0x22 => {
                    let (index, len, number) = local!();
                    accept!(LocalTee(index), len, top.pop(number).and(Some(top)))
                }
                0x23 => {
                    let (index, len) = need!(leb::small_u32(immediate(1)));
                    let global = need!(module.globals.get(index as usize));
                    accept!(GlobalGet(index), len, top.push(Number::of(global.content.repr())))
                }
                0x24 => {
                    let (index, len) = need!(leb::small_u32(immediate(1)));
                    let global = need!(module.globals.get(index as usize).filter(|global| global.mutable));
                    accept!(GlobalSet(index), len, top.pop(Number::of(global.content.repr())))
                }
                0x41 => {
                    let (value, len) = need!(leb::i32(immediate(1)));
                    accept!(I32Const(value), len, top.push(Number::I32))
                }
                0x42 => {
                    let (value, len) = need!(leb::i64(immediate(1)));
                    accept!(I64Const(value), len, top.push(Number::of(Repr::I64)))
                }
                0x43 => {
                    let value = f32::from_bits(immediate(1) as u32).into();
                    accept!(F32Const(value), 4, top.push(Number::of(Repr::F32)))
                }
                0x44 => {
                    let value = f64::from_bits(immediate(1)).into();
                    accept!(F64Const(value), 8, top.push(Number::of(Repr::F64)))
                }
                _ => break,
            }
        }
        (self.offset, self.top) = (offset, top);
        Ok(())
    }

    /// Whether the body is still open, and a full [`Top`] would be within the limit on operands.
    #[inline(always)]
    fn has_room(&self) -> bool {
        self.validator.control_stack_height() > 0
            && self.validator.operand_stack_height() <= MAX_OPERANDS - Top::CAPACITY
    }
}

/// An alignment that is too large may also be the flag of another memory.
#[inline(always)]
fn access(top: Top, instr: &Instr<'_>, align: u8, address: Number) -> Option<Top> {
    let (Instr::Load(access, _) | Instr::Store(access, _)) = instr else { return None };
    let (top, value) = (Some(top).filter(|_| u32::from(align) <= access.bytes.ilog2())?, Number::of(access.repr));
    if matches!(instr, Instr::Load(..)) { top.pop(address)?.push(value) } else { top.pop(value)?.pop(address) }
}

#[inline(always)]
fn arithmetic(top: Top, instr: &Instr<'_>) -> Option<Top> {
    use Instr::*;
    let unary = |from, to| top.pop(Number::of(from))?.push(Number::of(to));
    let binary = |from, to| top.pop(Number::of(from))?.pop(Number::of(from))?.push(Number::of(to));
    if let IntBinary(repr, _) | Shift(repr, _) | Divide(repr, ..) | FloatBinary(repr, _) = *instr {
        binary(repr, repr)
    } else if let IntUnary(repr, _) | FloatUnary(repr, _) = *instr {
        unary(repr, repr)
    } else if let Compare(repr, _) = *instr {
        binary(repr, Repr::I32)
    } else if let Eqz(repr) = *instr {
        unary(repr, Repr::I32)
    } else if let Convert { to, from, .. } = *instr {
        unary(from, to)
    } else {
        None
    }
}

#[inline(always)]
fn select(top: Top) -> Option<Top> {
    let (rest, number) = top.pop(Number::I32)?.pop_any()?;
    rest.pop(number).and(Some(rest))
}

#[inline(always)]
fn call(top: Top, ty: &FuncType) -> Option<Top> {
    let rest = ty.params().iter().try_rfold(top, |top, param| top.pop(Number::of(param.repr())))?;
    ty.results().iter().try_fold(rest, |top, result| top.push(Number::of(result.repr())))
}
