//! Casts. Each test leaves flags that are [equal](Condition::EQUAL) if the reference passes.

use stoker_abi::layout::{Header, HeapHead, Lineage, Object, tested_type_id};
use stoker_module::{Cast, Repr, Test, TypeTest};

use super::Codegen;
use crate::front::isa::{Address, Condition};
use crate::masm::*;

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    pub fn ref_test(&mut self, cast: Cast) {
        self.test_cast(cast);
        self.pop();
        self.push_boolean(I::Cond::EQUAL);
    }

    pub fn br_on_cast(&mut self, depth: u32, cast: Cast, on_success: bool) {
        self.test_cast(cast);
        self.fork(if on_success { I::Cond::EQUAL } else { I::Cond::NOT_EQUAL }, depth);
    }

    /// Tests the top operand, which stays.
    pub fn test_cast(&mut self, cast: Cast) {
        let spare = self.allocate(Repr::I64);
        self.move_to_reg(Repr::Ref, I::SCRATCH, self.source(self.top()));
        let null = cast.may_be_null.then(|| {
            if cast.nullable {
                self.compare_with_zero(Repr::Ref, I::SCRATCH);
                self.asm.skip(I::Cond::EQUAL)
            } else {
                self.compare_with_constant(Repr::I64, I::SCRATCH, 1);
                self.asm.skip(I::Cond::BELOW)
            }
        });
        match cast.test(self.module) {
            Test::Always => self.set_equal(),
            Test::Never => self.compare_with_zero(Repr::Ref, I::SCRATCH),
            Test::I31 => self.test_i31(true, spare),
            Test::Kinds { excluded, i31 } => {
                self.test_i31(i31, spare);
                let is_i31 = self.asm.skip(if i31 { I::Cond::EQUAL } else { I::Cond::NOT_EQUAL });
                self.load(Repr::I32, I::SCRATCH, I::Address::at(I::SCRATCH, Object::TYPE_ID));
                self.load_lineage(spare);
                self.test_bits_in_memory(I::Address::at(spare, Lineage::KIND), excluded as i32);
                self.land(is_i31);
            }
            Test::Type(test) => {
                let is_i31 = cast.may_be_i31.then(|| {
                    self.test_i31(false, spare);
                    self.asm.skip(I::Cond::NOT_EQUAL)
                });
                self.load(Repr::I32, I::SCRATCH, I::Address::at(I::SCRATCH, tested_type_id(test)));
                self.test_type_id(test, spare);
                is_i31.into_iter().for_each(|skip| self.land(skip));
            }
        }
        null.into_iter().for_each(|skip| self.land(skip));
    }

    /// Tests that the reference in [`Isa::SCRATCH`] is an `i31`, or that it is not.
    fn test_i31(&mut self, is_wanted: bool, spare: I::Reg) {
        if is_wanted {
            self.load_address(Repr::I32, spare, I::Address::at(I::SCRATCH, 1));
        }
        self.test_bits(if is_wanted { spare } else { I::SCRATCH }, 1);
    }

    /// Tests the id of a type in [`Isa::SCRATCH`]. `spare` is needed only if the wanted type is not final.
    #[inline]
    pub fn test_type_id(&mut self, test: TypeTest, spare: I::Reg) {
        let mut too_shallow = None;
        if let Some(depth) = test.depth {
            self.load_lineage(spare);
            if depth >= Lineage::MIN_IDS {
                self.compare_memory_with_constant(Repr::I32, I::Address::at(spare, Lineage::DEPTH), depth as i32);
                too_shallow = Some(self.asm.skip(I::Cond::BELOW));
            }
            self.load(Repr::I32, I::SCRATCH, I::Address::at(spare, Lineage::id(depth)));
        }
        self.compare_with_memory(Repr::I32, I::SCRATCH, I::Address::at(I::CONTEXT, self.layout.type_id(test.ty)), None);
        too_shallow.into_iter().for_each(|skip| self.land(skip));
    }

    /// Loads the address of the lineage of the type whose id is in [`Isa::SCRATCH`].
    fn load_lineage(&mut self, to: I::Reg) {
        self.load(Repr::I64, to, I::Address::at(I::CONTEXT, Header::STORE));
        self.load(Repr::I64, to, I::Address::at(to, HeapHead::LINEAGES));
        self.load(Repr::I64, to, I::Address::indexed(to, I::SCRATCH, size_of::<u64>().ilog2() as u8, 0));
    }
}
