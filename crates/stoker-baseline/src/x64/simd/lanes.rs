//! Moving lanes: to and from memory, to and from scalars, and among vectors.

use stoker_abi::Trap;
use stoker_asm::x64::Cond;
use stoker_asm::x64::Width::W32;
use stoker_asm::x64::avx::*;
use stoker_module::Repr;
use stoker_module::instr::{MemArg, Shape, Sign};

use super::{by_lane, equal};
use crate::masm::*;
use crate::x64::{Codegen, VECTOR_SCRATCH, width};

/// An index that makes `vpshufb` yield zero.
const ZERO_BYTE: u8 = 0x80;

pub fn broadcast(shape: Shape) -> Op {
    by_lane(shape, 1, [VPBROADCASTB, VPBROADCASTW, VPBROADCASTD, VPBROADCASTQ])
}

fn insert(shape: Shape) -> Op {
    by_lane(shape, 1, [VPINSRB, VPINSRW, VPINSRD, VPINSRQ])
}

fn extract(shape: Shape) -> Op {
    by_lane(shape, 1, [VPEXTRB, VPEXTRW, VPEXTRD, VPEXTRQ])
}

impl Codegen<'_> {
    pub fn load_vector(&mut self, op: Op, bytes: u8, at: MemArg) {
        let address = self.pop_address(at, bytes);
        let to = self.result(Repr::V128);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.avx2(op, to, address);
        self.push_reg(Repr::V128, to);
    }

    pub fn load_lane(&mut self, shape: Shape, at: MemArg, lane: u8) {
        let vector = self.pop_reg();
        let address = self.pop_address(at, shape.lane_bytes());
        let to = self.result(Repr::V128);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.avx3_imm(insert(shape), to, vector, address, lane);
        self.push_reg(Repr::V128, to);
    }

    pub fn store_lane(&mut self, shape: Shape, at: MemArg, lane: u8) {
        let vector = self.pop_reg();
        let address = self.pop_address(at, shape.lane_bytes());
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.avx2_imm(extract(shape), vector, address, lane);
    }

    pub fn shuffle(&mut self, lanes: [u8; 16]) {
        let (to, left, right) = self.pop_two_vectors();
        let picks = |side| u128::from_le_bytes(lanes.map(|lane| if lane / 16 == side { lane % 16 } else { ZERO_BYTE }));
        if left == right || lanes.iter().all(|&lane| lane < 16) {
            self.with_literal(VPSHUFB, to, left, u128::from_le_bytes(lanes.map(|lane| lane % 16)));
        } else {
            self.with_literal(VPSHUFB, VECTOR_SCRATCH[0], left, picks(0));
            self.with_literal(VPSHUFB, to, right, picks(1));
            self.asm.avx3(VPOR, to, to, VECTOR_SCRATCH[0]);
        }
        self.push_reg(Repr::V128, to);
    }

    pub fn splat(&mut self, shape: Shape) {
        let mut from = self.pop_reg();
        let to = self.result(Repr::V128);
        if from.is_gpr() {
            self.asm.avx2(VMOVD.sized(width(shape.scalar())), to, from);
            from = to;
        }
        self.asm.avx2(broadcast(shape), to, from);
        self.push_reg(Repr::V128, to);
    }

    pub fn extract_lane(&mut self, shape: Shape, sign: Sign, lane: u8) {
        let vector = self.pop_reg();
        let to = self.result(shape.scalar());
        match shape {
            Shape::F32x4 => self.asm.avx2_imm(VPSHUFD, to, vector, lane),
            Shape::F64x2 => self.asm.avx3([VPUNPCKLQDQ, VPUNPCKHQDQ][usize::from(lane)], to, vector, vector),
            _ => self.asm.avx2_imm(extract(shape), vector, to, lane),
        }
        if sign == Sign::Signed {
            self.asm.movsx(W32, shape.lane_bytes(), to, to);
        }
        self.push_reg(shape.scalar(), to);
    }

    pub fn replace_lane(&mut self, shape: Shape, lane: u8) {
        let (to, vector, scalar) = self.pop_two_vectors();
        match (shape, lane) {
            (Shape::F32x4, _) => self.asm.avx3_imm(VINSERTPS, to, vector, scalar, lane << 4),
            (Shape::F64x2, 0) => self.asm.avx3_imm(VBLENDPD, to, vector, scalar, 1),
            (Shape::F64x2, _) => self.asm.avx3(VPUNPCKLQDQ, to, vector, scalar),
            _ => self.asm.avx3_imm(insert(shape), to, vector, scalar, lane),
        }
        self.push_reg(Repr::V128, to);
    }

    pub fn bitselect(&mut self) {
        let mask = self.pop_reg();
        let (to, set, clear) = self.pop_two_vectors();
        self.asm.avx3(VPANDN, VECTOR_SCRATCH[0], mask, clear);
        self.asm.avx3(VPAND, to, mask, set);
        self.asm.avx3(VPOR, to, to, VECTOR_SCRATCH[0]);
        self.push_reg(Repr::V128, to);
    }

    pub fn any_true(&mut self) {
        let vector = self.pop_reg();
        self.asm.avx2(VPTEST, vector, vector);
        self.push_boolean(Cond::NOT_EQUAL);
    }

    pub fn all_true(&mut self, shape: Shape) {
        let (vector, zeros) = (self.pop_reg(), VECTOR_SCRATCH[0]);
        self.zero_vector(zeros);
        self.asm.avx3(equal(shape), zeros, zeros, vector);
        self.asm.avx2(VPTEST, zeros, zeros);
        self.push_boolean(Cond::EQUAL);
    }

    pub fn bitmask(&mut self, shape: Shape) {
        let mut vector = self.pop_reg();
        let to = self.result(Repr::I32);
        if shape == Shape::I16x8 {
            let bytes = VECTOR_SCRATCH[0];
            self.zero_vector(bytes);
            self.asm.avx3(VPACKSSWB, bytes, vector, bytes);
            vector = bytes;
        }
        self.asm.avx2(by_lane(shape, 1, [VPMOVMSKB, VPMOVMSKB, VMOVMSKPS, VMOVMSKPD]), to, vector);
        self.push_reg(Repr::I32, to);
    }
}
