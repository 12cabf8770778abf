//! Arithmetic. Cranelift's instructions take scalars and vectors alike, and mean just what Wasm's do.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{Endianness, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value, types};
use stoker_abi::Trap;
use stoker_module::Repr;
use stoker_module::instr::Sign::{self, Signed, Unsigned};
use stoker_module::instr::{Cmp, Conversion, Division, FloatBinary, FloatUnary, IntBinary, IntUnary, Shift};

use super::Translator;

impl Translator<'_> {
    /// A constant, from the low bits of `bits`.
    pub fn constant(&mut self, repr: Repr, bits: u128) -> Value {
        match repr {
            Repr::I32 => self.ins().iconst(types::I32, i64::from(bits as u32)),
            Repr::I64 | Repr::Ref => self.ins().iconst(types::I64, bits as i64),
            Repr::F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            Repr::F64 => self.ins().f64const(Ieee64::with_bits(bits as u64)),
            Repr::V128 => {
                let handle = self.cursor.func.dfg.constants.insert(bits.to_le_bytes().as_slice().into());
                self.ins().vconst(types::I8X16, handle)
            }
        }
    }

    /// The same bits as another type. A cast of a cast is one cast, or none.
    pub fn cast(&mut self, ty: Type, value: Value) -> Value {
        let value = match self.definition(value) {
            Some(InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. }) => arg,
            _ => value,
        };
        if self.type_of(value) == ty {
            return value;
        }
        self.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    pub fn eqz(&mut self) {
        let value = self.pop_condition();
        self.nullary(|this| this.is_zero(value));
    }

    pub fn is_zero(&mut self, value: Value) -> Value {
        match self.definition(value) {
            Some(InstructionData::IntCompare { cond, args: [a, b], .. }) => self.ins().icmp(cond.complement(), a, b),
            Some(InstructionData::FloatCompare { cond, args: [a, b], .. }) => self.ins().fcmp(cond.complement(), a, b),
            _ => self.ins().icmp_imm_u(IntCC::Equal, value, 0),
        }
    }

    pub fn compare(&mut self, cmp: Cmp, a: Value, b: Value) -> Value {
        let (signed, float, sign) = match cmp {
            Cmp::Eq => (IntCC::Equal, FloatCC::Equal, Signed),
            Cmp::Ne => (IntCC::NotEqual, FloatCC::NotEqual, Signed),
            Cmp::Lt(sign) => (IntCC::SignedLessThan, FloatCC::LessThan, sign),
            Cmp::Gt(sign) => (IntCC::SignedGreaterThan, FloatCC::GreaterThan, sign),
            Cmp::Le(sign) => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual, sign),
            Cmp::Ge(sign) => (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual, sign),
        };
        match sign {
            _ if self.type_of(a).lane_type().is_float() => self.ins().fcmp(float, a, b),
            Signed => self.ins().icmp(signed, a, b),
            Unsigned => self.ins().icmp(signed.unsigned(), a, b),
        }
    }

    pub fn int_unary(&mut self, op: IntUnary, a: Value) -> Value {
        match op {
            IntUnary::Clz => self.ins().clz(a),
            IntUnary::Ctz => self.ins().ctz(a),
            IntUnary::Popcnt => self.ins().popcnt(a),
            IntUnary::Extend(bytes) => {
                let low = self.narrow(Type::int_with_byte_size(bytes.into()).expect("a power of two"), a);
                self.convert(Conversion::Extend(Signed), self.type_of(a), low)
            }
        }
    }

    /// The logic of two truth values is one too.
    pub fn int_arithmetic(&mut self, op: IntBinary) {
        let are_truths = self.stack.iter().rev().take(2).all(|&value| self.type_of(value) == types::I8);
        if are_truths && matches!(op, IntBinary::And | IntBinary::Or | IntBinary::Xor) {
            let (b, a) = (self.pop_condition(), self.pop_condition());
            return self.nullary(|this| this.int_binary(op, a, b));
        }
        self.binary(|this, a, b| this.int_binary(op, a, b));
    }

    pub fn int_binary(&mut self, op: IntBinary, a: Value, b: Value) -> Value {
        let ins = self.ins();
        match op {
            IntBinary::Add => ins.iadd(a, b),
            IntBinary::Sub => ins.isub(a, b),
            IntBinary::Mul => ins.imul(a, b),
            IntBinary::And => ins.band(a, b),
            IntBinary::Or => ins.bor(a, b),
            IntBinary::Xor => ins.bxor(a, b),
        }
    }

    pub fn shift(&mut self, op: Shift, a: Value, count: Value) -> Value {
        let ins = self.ins();
        match op {
            Shift::Shl => ins.ishl(a, count),
            Shift::Shr(Signed) => ins.sshr(a, count),
            Shift::Shr(Unsigned) => ins.ushr(a, count),
            Shift::Rotl => ins.rotl(a, count),
            Shift::Rotr => ins.rotr(a, count),
        }
    }

    pub fn divide(&mut self, op: Division, sign: Sign, a: Value, b: Value) -> Value {
        let ins = self.ins();
        match (op, sign) {
            (Division::Quotient, Signed) => ins.sdiv(a, b),
            (Division::Quotient, Unsigned) => ins.udiv(a, b),
            (Division::Remainder, Signed) => ins.srem(a, b),
            (Division::Remainder, Unsigned) => ins.urem(a, b),
        }
    }

    pub fn float_unary(&mut self, op: FloatUnary, a: Value) -> Value {
        let ins = self.ins();
        match op {
            FloatUnary::Abs => ins.fabs(a),
            FloatUnary::Neg => ins.fneg(a),
            FloatUnary::Sqrt => ins.sqrt(a),
            FloatUnary::Ceil => ins.ceil(a),
            FloatUnary::Floor => ins.floor(a),
            FloatUnary::Trunc => ins.trunc(a),
            FloatUnary::Nearest => ins.nearest(a),
        }
    }

    pub fn float_binary(&mut self, op: FloatBinary, a: Value, b: Value) -> Value {
        let ins = self.ins();
        match op {
            FloatBinary::Add => ins.fadd(a, b),
            FloatBinary::Sub => ins.fsub(a, b),
            FloatBinary::Mul => ins.fmul(a, b),
            FloatBinary::Div => ins.fdiv(a, b),
            FloatBinary::Min => ins.fmin(a, b),
            FloatBinary::Max => ins.fmax(a, b),
            FloatBinary::Copysign => ins.fcopysign(a, b),
        }
    }

    /// The processor converts only to signed numbers, and every `u32` is an `i64`.
    fn truncate_to_u32(&mut self, float: Value) -> Value {
        let wide = self.ins().fcvt_to_sint(types::I64, float);
        let high = self.ins().ushr_imm_u(wide, 32);
        self.trap_if(high, Trap::IntegerOverflow);
        self.ins().ireduce(types::I32, wide)
    }

    fn saturate_to_u32(&mut self, float: Value) -> Value {
        let wide = self.ins().fcvt_to_sint_sat(types::I64, float);
        let (least, most) = (self.word_constant(0_u32), self.word_constant(u32::MAX));
        let wide = self.ins().smax(wide, least);
        let wide = self.ins().smin(wide, most);
        self.ins().ireduce(types::I32, wide)
    }

    pub fn convert(&mut self, how: Conversion, to: Type, a: Value) -> Value {
        match how {
            Conversion::Wrap => self.ins().ireduce(to, a),
            Conversion::Extend(Signed) => self.ins().sextend(to, a),
            Conversion::Extend(Unsigned) => self.ins().uextend(to, a),
            Conversion::Trunc(Signed) => self.ins().fcvt_to_sint(to, a),
            Conversion::Trunc(Unsigned) if to == types::I32 => self.truncate_to_u32(a),
            Conversion::TruncSat(Unsigned) if to == types::I32 => self.saturate_to_u32(a),
            Conversion::Trunc(Unsigned) => self.ins().fcvt_to_uint(to, a),
            Conversion::TruncSat(Signed) => self.ins().fcvt_to_sint_sat(to, a),
            Conversion::TruncSat(Unsigned) => self.ins().fcvt_to_uint_sat(to, a),
            Conversion::FromInt(Signed) => self.ins().fcvt_from_sint(to, a),
            Conversion::FromInt(Unsigned) => self.ins().fcvt_from_uint(to, a),
            Conversion::Resize if to == types::F32 => self.ins().fdemote(to, a),
            Conversion::Resize => self.ins().fpromote(to, a),
            Conversion::Reinterpret => self.cast(to, a),
        }
    }
}
