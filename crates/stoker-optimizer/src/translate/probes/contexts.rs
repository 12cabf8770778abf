//! Moving up and down the calling-context tree, with no call unless a callee's node is not where it is first looked for.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Type, Value, types};
use stoker_abi::layout::Header;
use stoker_abi::{Builtin, ContextNode};

use crate::translate::context::Region;
use crate::translate::{POINTER, Translator};

impl Translator<'_> {
    pub fn current_context(&mut self) -> Value {
        let store = self.buffer();
        self.load_counter(POINTER, store, ContextNode::CURRENT)
    }

    pub fn enter_context(&mut self, function: u32) {
        let (store, parent) = (self.buffer(), self.current_context());
        let mask = self.load_counter(types::I32, parent, ContextNode::MASK);
        let offset = self.ins().band_imm_s(mask, i64::from(ContextNode::hash(function)));
        let (table, offset) = (self.load_counter(POINTER, parent, ContextNode::TABLE), self.word(offset));
        let entry = self.ins().iadd(table, offset);
        let child = self.load_counter(POINTER, entry, 0);

        let first_function = self.load_field(types::I32, Header::FIRST_FUNCTION);
        let wanted = self.ins().iadd_imm_s(first_function, i64::from(function));
        let key = self.load_counter(types::I32, child, ContextNode::KEY);
        let is_other = self.ins().icmp(IntCC::NotEqual, key, wanted);
        self.rarely_or(
            is_other,
            |this| {
                let function = this.word_constant(function);
                this.call_preserving(Builtin::EnterContext, &[function]);
            },
            |this| {
                let (one, meter) = (this.word_constant(1_u32), this.ins().get_pinned_reg(POINTER));
                this.add_to_counter(child, ContextNode::CALLS, one);
                this.add_to_counter(child, ContextNode::INCLUSIVE, meter);
                this.set_current_context(store, child);
            },
        );
    }

    /// If the `caller`'s node is known, the next call need not wait for the loads that lead back to it.
    pub fn leave_context(&mut self, caller: Option<Value>) {
        let (store, meter) = (self.buffer(), self.ins().get_pinned_reg(POINTER));
        let node = self.current_context();
        let negated = self.ins().ineg(meter);
        self.add_to_counter(node, ContextNode::INCLUSIVE, negated);
        let parent = caller.unwrap_or_else(|| self.load_counter(POINTER, node, ContextNode::PARENT));
        self.set_current_context(store, parent);
    }

    pub fn load_counter(&mut self, ty: Type, base: Value, offset: i32) -> Value {
        let flags = self.flags(Region::Counters);
        self.ins().load(ty, flags, base, offset)
    }

    fn set_current_context(&mut self, store: Value, node: Value) {
        let flags = self.flags(Region::Counters);
        self.ins().store(flags, node, store, ContextNode::CURRENT);
    }
}
