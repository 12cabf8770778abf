//! The signatures and external names that a function declares, each once.

use std::collections::HashMap;

use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, FuncRef, GlobalValueData, InstBuilder, SigRef, Signature, UserExternalName,
    Value,
};
use cranelift_codegen::isa::CallConv;
use stoker_abi::{Builtin, Routine, Target};

use super::stack::Values;
use super::{POINTER, Translator, calls};

#[derive(Default)]
pub struct Symbols {
    /// What each external name stands for.
    pub targets: Vec<Target>,
    signatures: HashMap<Convention, SigRef>,
    routines: HashMap<(Routine, Convention), FuncRef>,
}

/// How something is called.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Convention {
    /// As a function of this one of the module's types.
    Wasm(u32),
    /// As a C function that takes this many words and returns one.
    C(usize),
    /// As [`Builtin::Throw`]. Only under `Tail` does Cranelift expect a throw to destroy every register.
    Throw,
    /// As a preserving builtin that takes this many words.
    Preserving(usize),
}

impl Translator<'_> {
    pub fn signature_of(&mut self, convention: Convention) -> SigRef {
        let words = |call_conv, params, returns| Signature {
            call_conv,
            params: vec![AbiParam::new(POINTER); params],
            returns: vec![AbiParam::new(POINTER); returns],
        };
        let types = &self.module.types;
        *self.symbols.signatures.entry(convention).or_insert_with(|| {
            self.cursor.func.import_signature(match convention {
                Convention::Wasm(ty) => calls::signature(types[ty as usize].params(), types[ty as usize].results()),
                Convention::C(params) => words(CallConv::SystemV, params, 1),
                Convention::Throw => words(CallConv::Tail, 2, 0),
                Convention::Preserving(params) => words(CallConv::PreserveAll, params, 0),
            })
        })
    }

    pub fn routine(&mut self, routine: Routine, convention: Convention) -> FuncRef {
        if let Some(&known) = self.symbols.routines.get(&(routine, convention)) {
            return known;
        }
        let (name, signature) = (self.name(Target::Code(routine)), self.signature_of(convention));
        let new = self.cursor.func.import_function(ExtFuncData { name, signature, colocated: true, patchable: false });
        self.symbols.routines.insert((routine, convention), new);
        new
    }

    pub fn address_of(&mut self, target: Target) -> Value {
        let symbol = GlobalValueData::Symbol { name: self.name(target), offset: 0.into(), colocated: true, tls: false };
        let symbol = self.cursor.func.create_global_value(symbol);
        self.ins().symbol_value(POINTER, symbol)
    }

    fn name(&mut self, target: Target) -> ExternalName {
        let name = UserExternalName::new(0, self.symbols.targets.len() as u32);
        self.symbols.targets.push(target);
        ExternalName::User(self.cursor.func.declare_imported_user_function(name))
    }

    /// Calls a builtin that follows the C convention. Each argument is a word.
    pub fn call_c(&mut self, builtin: Builtin, arguments: &[Value]) -> Value {
        let callee = self.routine(Routine::Builtin(builtin), Convention::C(arguments.len()));
        self.recent.clear();
        let call = self.ins().call(callee, arguments);
        self.cursor.func.dfg.first_result(call)
    }

    /// Calls a preserving builtin with the context and these words.
    pub fn call_preserving(&mut self, builtin: Builtin, arguments: &[Value]) {
        self.recent.clear();
        let arguments: Values = [self.context].iter().chain(arguments).copied().collect();
        let callee = self.routine(Routine::Builtin(builtin), Convention::Preserving(arguments.len()));
        self.ins().call(callee, &arguments);
    }
}
