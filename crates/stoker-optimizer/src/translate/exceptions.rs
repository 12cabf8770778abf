//! Throwing, and the calls that a handler protects.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, BlockArg, ExceptionTableData, ExceptionTableItem, ExceptionTag, FuncRef, InstBuilder, SigRef, StackSlot,
    StackSlotData, StackSlotKind, Value, types,
};
use stoker_abi::layout::Object;
use stoker_abi::{Builtin, List, Routine};
use stoker_module::Contents;
use stoker_module::instr::{Catch, Sign};

use super::context::Region;
use super::stack::Values;
use super::symbols::Convention;
use super::{POINTER, Translator};

/// What a call goes to.
#[derive(Clone, Copy)]
pub enum Code {
    Named(FuncRef),
    At(SigRef, Value),
}

/// How far the translation of a protected call has got.
#[derive(Clone, Copy)]
pub enum Protection {
    None,
    /// The next call that may throw catches these tags.
    Wanted(List),
    /// The call has been made, and an exception goes on in this block.
    Made(Block),
}

impl Translator<'_> {
    /// Keeps the context where the unwinder can find it, to learn which tags are meant.
    pub fn save_context(&mut self) -> StackSlot {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, POINTER.bytes(), 3);
        let (slot, context) = (self.cursor.func.create_sized_stack_slot(data), self.context);
        self.store_in_slot(context, slot, 0);
        slot
    }

    /// Makes a call in which objects may move and an exception may be thrown, and returns the results in registers.
    ///
    /// Cranelift is told of one handler, whose tag is the number of our list of tags. Its edge passes no arguments, since
    /// references among them would have been read before the call.
    pub fn invoke(&mut self, code: Code, arguments: &[Value]) -> Values {
        self.recent.clear();
        let Protection::Wanted(tags) = self.protection else {
            let call = match code {
                Code::Named(callee) => self.ins().call(callee, arguments),
                Code::At(signature, address) => self.ins().call_indirect(signature, address, arguments),
            };
            self.references.add_safepoint(call);
            return self.cursor.func.dfg.inst_results(call).into();
        };
        let (returned, caught) = (self.new_block(), self.new_block());
        let dfg = &mut self.cursor.func.dfg;
        let signature = match code {
            Code::Named(callee) => dfg.ext_funcs[callee].signature,
            Code::At(signature, _) => signature,
        };
        let types: Vec<_> = dfg.signatures[signature].returns.iter().map(|result| result.value_type).collect();
        let results: Values = types.into_iter().map(|ty| dfg.append_block_param(returned, ty)).collect();
        let passed: Vec<_> = (0..results.len() as u32).map(BlockArg::TryCallRet).collect();
        let handler = ExceptionTableItem::Tag(ExceptionTag::from_u32(tags.0), dfg.block_call(caught, &[]));
        let table = ExceptionTableData::new(signature, dfg.block_call(returned, &passed), [handler]);
        let table = dfg.exception_tables.push(table);
        let call = match code {
            Code::Named(callee) => self.ins().try_call(callee, arguments, table),
            Code::At(_, address) => self.ins().try_call_indirect(address, arguments, table),
        };
        self.references.add_safepoint(call);
        self.protection = Protection::Made(caught);
        self.begin_block(returned);
        results
    }

    pub fn throw(&mut self, tag: u32) {
        self.new_object(self.module.tags[tag as usize], Contents::Fields);
        let (exception, id) = (self.peek(0), self.load_field(types::I32, self.layout.tag(tag)));
        let flags = self.flags(Region::Headers);
        self.ins().store(flags, id, exception, Object::EXTRA);
        self.throw_ref();
    }

    pub fn throw_ref(&mut self) {
        let (arguments, throw) = ([self.context, self.pop()], Routine::Builtin(Builtin::Throw));
        let callee = self.routine(throw, Convention::Throw);
        self.invoke(Code::Named(callee), &arguments);
    }

    /// At a landing: the exception. Nothing that follows before [`unpack`](Self::unpack) can move it.
    fn caught(&mut self) -> Value {
        let (flags, buffer) = (self.flags(Region::Buffer), self.buffer());
        self.ins().load(POINTER, flags, buffer, 0)
    }

    pub fn has_tag(&mut self, tag: u32) -> Value {
        let (flags, exception) = (self.flags(Region::Headers), self.caught());
        let actual = self.ins().load(types::I32, flags, exception, Object::EXTRA);
        let expected = self.load_field(types::I32, self.layout.tag(tag));
        self.ins().icmp(IntCC::Equal, actual, expected)
    }

    /// Pushes what a clause passes to its label.
    pub fn unpack(&mut self, catch: Catch) {
        let (flags, exception) = (self.flags(Region::Objects), self.caught());
        for &field in catch.payload(self.module) {
            self.load_object_field(flags, field, Sign::Unsigned, exception);
        }
        if catch.by_reference {
            self.references.add(exception);
            self.push(exception);
        }
    }
}
