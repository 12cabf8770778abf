//! Vector instructions.
//!
//! Cranelift's vectors have shapes and Wasm's do not, so each operand is cast to the shape that its user
//! wants, and each result back to `i8x16`. The casts cost nothing. Where one instruction becomes several,
//! they are in the form that Cranelift's selector knows as one.

use cranelift_codegen::ir::{InstBuilder, Type, Value, types};
use stoker_module::Repr;
use stoker_module::instr::Sign::{self, Signed, Unsigned};
use stoker_module::instr::{Cmp, Conversion, FloatBinary, Half, MemArg, Shape, Simd, VectorBinary, VectorUnary};

use super::Translator;

fn vector_type(shape: Shape) -> Type {
    match shape {
        Shape::I8x16 => types::I8X16,
        Shape::I16x8 => types::I16X8,
        Shape::I32x4 => types::I32X4,
        Shape::I64x2 => types::I64X2,
        Shape::F32x4 => types::F32X4,
        Shape::F64x2 => types::F64X2,
    }
}

fn lane_type(shape: Shape) -> Type {
    vector_type(shape).lane_type()
}

impl Translator<'_> {
    pub fn simd(&mut self, op: Simd) {
        let result = match op {
            Simd::Const(bytes) => self.constant(Repr::V128, u128::from_le_bytes(bytes)),
            Simd::LoadExtend(shape, sign, at) => self.load_extending(shape, sign, at),
            Simd::LoadSplat(shape, at) => {
                let lane = self.load_lane(shape, at);
                self.ins().splat(vector_type(shape), lane)
            }
            Simd::LoadZero(shape, at) => {
                let lane = self.load_lane(shape, at);
                self.ins().scalar_to_vector(vector_type(shape), lane)
            }
            Simd::LoadLane(shape, at, index) => {
                let (vector, lane) = (self.pop_vector(shape), self.load_lane(shape, at));
                self.ins().insertlane(vector, lane, index)
            }
            Simd::StoreLane(shape, at, index) => {
                let (vector, address) = (self.pop_vector(shape), self.pop());
                let lane = self.ins().extractlane(vector, index);
                return self.store_value(lane, address, at);
            }
            Simd::Shuffle(lanes) => {
                let (a, b) = self.pop_vectors(Shape::I8x16);
                let mask = self.cursor.func.dfg.immediates.push(lanes.as_slice().into());
                self.ins().shuffle(a, b, mask)
            }
            Simd::Splat(shape) => {
                let lane = self.pop_lane(shape);
                self.ins().splat(vector_type(shape), lane)
            }
            Simd::ExtractLane(shape, sign, index) => {
                let vector = self.pop_vector(shape);
                let lane = self.ins().extractlane(vector, index);
                if shape.lane_bytes() < 4 { self.convert(Conversion::Extend(sign), types::I32, lane) } else { lane }
            }
            Simd::ReplaceLane(shape, index) => {
                let (lane, vector) = (self.pop_lane(shape), self.pop_vector(shape));
                self.ins().insertlane(vector, lane, index)
            }
            Simd::Bitselect => {
                let (mask, (a, b)) = (self.pop(), self.pop_vectors(Shape::I8x16));
                self.ins().bitselect(mask, a, b)
            }
            Simd::AnyTrue => {
                let a = self.pop();
                self.ins().vany_true(a)
            }
            Simd::AllTrue(shape) => {
                let a = self.pop_vector(shape);
                self.ins().vall_true(a)
            }
            Simd::Bitmask(shape) => {
                let a = self.pop_vector(shape);
                self.ins().vhigh_bits(types::I32, a)
            }
            Simd::Compare(shape, cmp) => {
                let (a, b) = self.pop_vectors(shape);
                self.compare(cmp, a, b)
            }
            Simd::Shift(shape, op) => {
                let (count, a) = (self.pop(), self.pop_vector(shape));
                self.shift(op, a, count)
            }
            Simd::Unary(shape, op) => self.vector_unary(shape, op),
            Simd::Binary(shape, op) => self.vector_binary(shape, op),
            Simd::FloatUnary(shape, op) => {
                let a = self.pop_vector(shape);
                self.float_unary(op, a)
            }
            Simd::FloatBinary(shape, op) => {
                let (a, b) = self.pop_vectors(shape);
                self.float_binary(op, a, b)
            }
            Simd::MulAdd(shape, op) => {
                let (addend, (a, b)) = (self.pop_vector(shape), self.pop_vectors(shape));
                if self.settings.fused_multiply_add {
                    let a = if op == FloatBinary::Add { a } else { self.ins().fneg(a) };
                    self.ins().fma(a, b, addend)
                } else {
                    let product = self.ins().fmul(a, b);
                    self.float_binary(op, addend, product)
                }
            }
            Simd::DotBytes => self.dot_bytes(),
            Simd::DotBytesAdd => {
                let (addend, sums) = (self.pop_vector(Shape::I32x4), self.dot_bytes());
                let (low, high) = (self.widen(Half::Low, Signed, sums), self.widen(Half::High, Signed, sums));
                let sums = self.ins().iadd_pairwise(low, high);
                self.ins().iadd(sums, addend)
            }
        };
        let result = if self.type_of(result).is_vector() { self.cast(types::I8X16, result) } else { result };
        self.push(result);
    }

    fn pop_vector(&mut self, shape: Shape) -> Value {
        let vector = self.pop();
        self.cast(vector_type(shape), vector)
    }

    fn pop_vectors(&mut self, shape: Shape) -> (Value, Value) {
        let b = self.pop_vector(shape);
        (self.pop_vector(shape), b)
    }

    fn pop_lane(&mut self, shape: Shape) -> Value {
        let scalar = self.pop();
        self.narrow(lane_type(shape), scalar)
    }

    fn load_lane(&mut self, shape: Shape, at: MemArg) -> Value {
        let index = self.pop();
        self.load_value(lane_type(shape), index, at)
    }

    fn load_extending(&mut self, shape: Shape, sign: Sign, at: MemArg) -> Value {
        let index = self.pop();
        let (flags, (base, offset)) = (self.load_flags(), self.address(index, at, 8));
        let ins = self.ins();
        match (shape, sign) {
            (Shape::I16x8, Signed) => ins.sload8x8(flags, base, offset),
            (Shape::I16x8, Unsigned) => ins.uload8x8(flags, base, offset),
            (Shape::I32x4, Signed) => ins.sload16x4(flags, base, offset),
            (Shape::I32x4, Unsigned) => ins.uload16x4(flags, base, offset),
            (_, Signed) => ins.sload32x2(flags, base, offset),
            (_, Unsigned) => ins.uload32x2(flags, base, offset),
        }
    }

    fn widen(&mut self, half: Half, sign: Sign, a: Value) -> Value {
        let ins = self.ins();
        match (half, sign) {
            (Half::Low, Signed) => ins.swiden_low(a),
            (Half::Low, Unsigned) => ins.uwiden_low(a),
            (Half::High, Signed) => ins.swiden_high(a),
            (Half::High, Unsigned) => ins.uwiden_high(a),
        }
    }

    fn widening_product(&mut self, half: Half, sign: Sign, a: Value, b: Value) -> Value {
        let (a, b) = (self.widen(half, sign, a), self.widen(half, sign, b));
        self.ins().imul(a, b)
    }

    /// Multiplies the even bytes and the odd ones apart, each widened by a shift.
    fn dot_bytes(&mut self) -> Value {
        let (a, b) = self.pop_vectors(Shape::I16x8);
        let evens = (self.ins().ishl_imm_u(a, 8), self.ins().ishl_imm_u(b, 8));
        let [even, odd] = [evens, (a, b)].map(|(a, b)| {
            let (a, b) = (self.ins().sshr_imm_u(a, 8), self.ins().sshr_imm_u(b, 8));
            self.ins().imul(a, b)
        });
        self.ins().sadd_sat(even, odd)
    }

    fn vector_unary(&mut self, shape: Shape, op: VectorUnary) -> Value {
        let ty = vector_type(shape);
        let a = self.pop_vector(match op {
            VectorUnary::Not | VectorUnary::Abs | VectorUnary::Neg | VectorUnary::Popcnt => shape,
            VectorUnary::Extend(..) | VectorUnary::ExtAddPairwise(_) => shape.narrower(),
            VectorUnary::FromInt(_) => Shape::I32x4,
            VectorUnary::Resize if shape == Shape::F32x4 => Shape::F64x2,
            VectorUnary::TruncSat(_) | VectorUnary::Resize => Shape::F32x4,
            VectorUnary::TruncSatZero(_) => Shape::F64x2,
        });
        match op {
            VectorUnary::Not => self.ins().bnot(a),
            VectorUnary::Abs => self.ins().iabs(a),
            VectorUnary::Neg => self.ins().ineg(a),
            VectorUnary::Popcnt => self.ins().popcnt(a),
            VectorUnary::Extend(half, sign) => self.widen(half, sign, a),
            VectorUnary::ExtAddPairwise(sign) => {
                let (low, high) = (self.widen(Half::Low, sign, a), self.widen(Half::High, sign, a));
                self.ins().iadd_pairwise(low, high)
            }
            VectorUnary::TruncSat(sign) => self.convert(Conversion::TruncSat(sign), ty, a),
            VectorUnary::TruncSatZero(sign) => self.truncate_doubles(sign, a),
            VectorUnary::FromInt(sign) => {
                let a = if shape == Shape::F64x2 { self.widen(Half::Low, sign, a) } else { a };
                self.convert(Conversion::FromInt(sign), ty, a)
            }
            VectorUnary::Resize if shape == Shape::F32x4 => self.ins().fvdemote(a),
            VectorUnary::Resize => self.ins().fvpromote_low(a),
        }
    }

    /// Cranelift's vector form of the unsigned case needs SSE4.1, so that one goes lane by lane.
    fn truncate_doubles(&mut self, sign: Sign, doubles: Value) -> Value {
        let zero = self.cursor.func.dfg.constants.insert([0; 16].as_slice().into());
        if sign == Signed {
            let wide = self.ins().fcvt_to_sint_sat(types::I64X2, doubles);
            let zero = self.ins().vconst(types::I64X2, zero);
            return self.ins().snarrow(wide, zero);
        }
        (0..2).fold(self.ins().vconst(types::I32X4, zero), |result, index| {
            let double = self.ins().extractlane(doubles, index);
            let lane = self.ins().fcvt_to_uint_sat(types::I32, double);
            self.ins().insertlane(result, lane, index)
        })
    }

    fn vector_binary(&mut self, shape: Shape, op: VectorBinary) -> Value {
        let (a, b) = self.pop_vectors(match op {
            VectorBinary::ExtMul(..) | VectorBinary::Dot => shape.narrower(),
            VectorBinary::Narrow(_) if shape == Shape::I8x16 => Shape::I16x8,
            VectorBinary::Narrow(_) => Shape::I32x4,
            _ => shape,
        });
        match op {
            VectorBinary::And => self.ins().band(a, b),
            VectorBinary::AndNot => self.ins().band_not(a, b),
            VectorBinary::Or => self.ins().bor(a, b),
            VectorBinary::Xor => self.ins().bxor(a, b),
            VectorBinary::Swizzle => self.ins().swizzle(a, b),
            VectorBinary::Add => self.ins().iadd(a, b),
            VectorBinary::Sub => self.ins().isub(a, b),
            VectorBinary::Mul => self.ins().imul(a, b),
            VectorBinary::AddSat(Signed) => self.ins().sadd_sat(a, b),
            VectorBinary::AddSat(Unsigned) => self.ins().uadd_sat(a, b),
            VectorBinary::SubSat(Signed) => self.ins().ssub_sat(a, b),
            VectorBinary::SubSat(Unsigned) => self.ins().usub_sat(a, b),
            VectorBinary::Min(Signed) => self.ins().smin(a, b),
            VectorBinary::Min(Unsigned) => self.ins().umin(a, b),
            VectorBinary::Max(Signed) => self.ins().smax(a, b),
            VectorBinary::Max(Unsigned) => self.ins().umax(a, b),
            VectorBinary::Average => self.ins().avg_round(a, b),
            VectorBinary::Narrow(Signed) => self.ins().snarrow(a, b),
            VectorBinary::Narrow(Unsigned) => self.ins().unarrow(a, b),
            VectorBinary::Q15MulrSat => self.ins().sqmul_round_sat(a, b),
            VectorBinary::ExtMul(half, sign) => self.widening_product(half, sign, a, b),
            VectorBinary::Dot => {
                let [low, high] = [Half::Low, Half::High].map(|half| self.widening_product(half, Signed, a, b));
                self.ins().iadd_pairwise(low, high)
            }
            VectorBinary::PMin | VectorBinary::PMax => {
                let (less, greater) = if matches!(op, VectorBinary::PMin) { (b, a) } else { (a, b) };
                let takes_b = self.compare(Cmp::Lt(Signed), less, greater);
                let mask = self.cast(vector_type(shape), takes_b);
                self.ins().bitselect(mask, b, a)
            }
        }
    }
}
