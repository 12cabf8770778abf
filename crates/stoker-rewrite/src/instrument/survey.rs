//! Which calls may never return, and which functions may be called indirectly.

use std::collections::HashMap;

use stoker_module::instr::{Callee, Control, Instr};
use stoker_module::{ConstOp, Decoder, Entity, Module, Opcode, Result, Scratch, Sink};

use super::WASI;

/// The call graph has a node for each function, and then one for each signature. An indirect call leads to its signature,
/// and a signature to each function that has it and whose address is taken.
pub(super) struct Survey {
    /// For each function, whether anything refers to it.
    pub is_address_taken: Vec<bool>,
    /// Whether any instruction is a `ref.func`.
    pub has_ref_func: bool,
    /// Whether the module has a host beyond WASI, which may put functions in its tables, or end it from any call.
    pub is_open: bool,
    /// How many pairs of an indirect call and a target there can be.
    pub possible_targets: u64,
    /// For each type, its signature's node.
    signatures: Vec<usize>,
    may_exit: Vec<bool>,
}

impl Survey {
    pub fn new(module: &Module) -> Result<Self> {
        let mut survey = Self {
            is_address_taken: vec![false; module.functions.len()],
            has_ref_func: false,
            is_open: module.imports.iter().any(|import| import.module != WASI),
            possible_targets: 0,
            signatures: signatures(module),
            may_exit: vec![false; module.functions.len() + module.types.len()],
        };
        let elements = module.elements.iter().flat_map(|segment| &segment.items);
        for expression in elements.chain(&module.global_values).chain(&module.table_fills) {
            for op in expression.ops() {
                if let ConstOp::Func(function) = *op {
                    survey.is_address_taken[function as usize] = true;
                }
            }
        }

        let mut callers = vec![Vec::new(); survey.may_exit.len()];
        let scratch = &mut Scratch::default();
        for function in module.defined_functions() {
            let mut reader = Reader { survey: &mut survey, callers: &mut callers, function: function as usize };
            Decoder::new(module, function, scratch, |_, _| {})?.finish(&mut reader, scratch)?;
        }
        for (function, &ty) in module.functions.iter().enumerate().filter(|it| survey.is_address_taken[it.0]) {
            let signature = survey.signatures[ty as usize];
            survey.possible_targets += callers[signature].len() as u64;
            callers[function].push(signature);
        }

        let mut exiting: Vec<usize> = survey.signatures.iter().copied().filter(|_| survey.is_open).collect();
        exiting.extend(module.imports.iter().filter_map(|import| match import.entity {
            Entity::Func(function) if import.module != WASI || import.name == "proc_exit" => Some(function as usize),
            _ => None,
        }));
        exiting.extend(module.defined_functions().map(|it| it as usize).filter(|&function| survey.may_exit[function]));
        while let Some(node) = exiting.pop() {
            survey.may_exit[node] = true;
            exiting.append(&mut callers[node]);
        }
        Ok(survey)
    }

    /// Whether a call can throw, or the program end while it is under way, other than by a trap.
    pub fn may_exit(&self, callee: Callee) -> bool {
        self.may_exit[self.node(callee)]
    }

    fn node(&self, callee: Callee) -> usize {
        match callee {
            Callee::Direct(function) => function as usize,
            Callee::Indirect { ty, .. } | Callee::Ref { ty } => self.signatures[ty as usize],
        }
    }
}

/// Equal types may have different indices, and so may the types that they refer to. Going by how values are represented
/// never parts two that are equal.
fn signatures(module: &Module) -> Vec<usize> {
    let mut nodes = HashMap::new();
    let node = |(ty, node): (&stoker_module::FuncType, usize)| {
        let shape = [ty.params(), ty.results()].map(|types| types.iter().map(|it| it.repr() as u8).collect::<Vec<_>>());
        *nodes.entry(shape).or_insert(node)
    };
    module.types.iter().zip(module.functions.len()..).map(node).collect()
}

struct Reader<'a> {
    survey: &'a mut Survey,
    callers: &'a mut [Vec<usize>],
    function: usize,
}

impl Reader<'_> {
    fn call(&mut self, callee: Callee) {
        self.callers[self.survey.node(callee)].push(self.function);
    }
}

impl Sink<'_> for Reader<'_> {
    #[inline(always)]
    fn instr(&mut self, _: u32, _: Opcode, instr: Instr<'_>) {
        if let Instr::RefFunc(function) = instr {
            self.survey.is_address_taken[function as usize] = true;
            self.survey.has_ref_func = true;
        }
        let Instr::Control(control) = instr else { return };
        match control {
            Control::Call(callee) | Control::ReturnCall(callee) => self.call(callee),
            Control::Throw { .. } | Control::ThrowRef | Control::Rethrow(_) => {
                self.survey.may_exit[self.function] = true
            }
            Control::Block(_) | Control::Loop(_) | Control::If(_) | Control::TryTable(_) | Control::Else => {}
            Control::End | Control::Br(_) | Control::BrIf(..) | Control::BrTable(_) => {}
            Control::Try(_) | Control::Catch { .. } | Control::Delegate(_) | Control::Return | Control::Unreachable => {
            }
        }
    }
}
