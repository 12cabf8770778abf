//! Casts. Each test leaves flags that are [equal](Cond::EQUAL) if the reference passes.

use stoker_abi::layout::{Header, HeapHead, Lineage, Object, tested_type_id};
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::{Alu, Cond, Mem, Reg};
use stoker_module::{Cast, Repr, Test, TypeTest};

use super::Codegen;
use crate::front::registers::{CONTEXT, SCRATCH};

impl Codegen<'_> {
    pub fn ref_test(&mut self, cast: Cast) {
        self.test_cast(cast);
        self.pop();
        self.push_boolean(Cond::EQUAL);
    }

    pub fn br_on_cast(&mut self, depth: u32, cast: Cast, on_success: bool) {
        self.test_cast(cast);
        self.fork(if on_success { Cond::EQUAL } else { Cond::NOT_EQUAL }, depth);
    }

    /// Tests the top operand, which stays.
    pub fn test_cast(&mut self, cast: Cast) {
        let spare = self.allocate(Repr::I64);
        self.move_to_reg(Repr::Ref, SCRATCH, self.source(self.top()));
        let null = cast.may_be_null.then(|| {
            if cast.nullable {
                self.asm.test(W64, SCRATCH, SCRATCH);
                self.asm.skip(Cond::EQUAL)
            } else {
                self.asm.alu_imm(Alu::Cmp, W64, SCRATCH, 1);
                self.asm.skip(Cond::BELOW)
            }
        });
        match cast.test(self.module) {
            Test::Always => self.asm.zero(SCRATCH),
            Test::Never => self.asm.test(W64, SCRATCH, SCRATCH),
            Test::I31 => self.test_i31(true, spare),
            Test::Kinds { excluded, i31 } => {
                self.test_i31(i31, spare);
                let is_i31 = self.asm.skip(if i31 { Cond::EQUAL } else { Cond::NOT_EQUAL });
                self.asm.mov(W32, SCRATCH, Mem::at(SCRATCH, Object::TYPE_ID));
                self.load_lineage(spare);
                self.asm.test_imm(W32, Mem::at(spare, Lineage::KIND), excluded as i32);
                self.asm.land(is_i31);
            }
            Test::Type(test) => {
                let is_i31 = cast.may_be_i31.then(|| {
                    self.test_i31(false, spare);
                    self.asm.skip(Cond::NOT_EQUAL)
                });
                self.asm.mov(W32, SCRATCH, Mem::at(SCRATCH, tested_type_id(test)));
                self.test_type_id(test, spare);
                is_i31.into_iter().for_each(|skip| self.asm.land(skip));
            }
        }
        null.into_iter().for_each(|skip| self.asm.land(skip));
    }

    /// Tests that the reference in [`SCRATCH`] is an `i31`, or that it is not.
    fn test_i31(&mut self, is_wanted: bool, spare: Reg) {
        if is_wanted {
            self.asm.lea(W32, spare, Mem::at(SCRATCH, 1));
        }
        self.asm.test_imm(W32, if is_wanted { spare } else { SCRATCH }, 1);
    }

    /// Tests the id of a type in [`SCRATCH`]. `spare` is needed only if the wanted type is not final.
    #[inline]
    pub fn test_type_id(&mut self, test: TypeTest, spare: Reg) {
        let mut too_shallow = None;
        if let Some(depth) = test.depth {
            self.load_lineage(spare);
            if depth >= Lineage::MIN_IDS {
                self.asm.alu_imm(Alu::Cmp, W32, Mem::at(spare, Lineage::DEPTH), depth as i32);
                too_shallow = Some(self.asm.skip(Cond::BELOW));
            }
            self.asm.mov(W32, SCRATCH, Mem::at(spare, Lineage::id(depth)));
        }
        self.asm.alu(Alu::Cmp, W32, SCRATCH, Mem::at(CONTEXT, self.layout.type_id(test.ty)));
        too_shallow.into_iter().for_each(|skip| self.asm.land(skip));
    }

    /// Loads the address of the lineage of the type whose id is in [`SCRATCH`].
    fn load_lineage(&mut self, to: Reg) {
        self.asm.mov(W64, to, Mem::at(CONTEXT, Header::STORE));
        self.asm.mov(W64, to, Mem::at(to, HeapHead::LINEAGES));
        self.asm.mov(W64, to, Mem::indexed(to, SCRATCH, size_of::<u64>().ilog2() as u8, 0));
    }
}
