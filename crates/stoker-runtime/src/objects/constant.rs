//! Constant expressions.

use stoker_abi::layout::Object;
use stoker_module::{ConstExpr, ConstOp, Contents};

use super::{Global, Instance, InstanceId, Objects};
use crate::Error;
use crate::gc::{self, Heap, i31};

/// The value of an expression of an instance's module. No object moves, so the operands on the way are safe, and a heap that
/// is full of garbage is exhausted.
#[inline]
pub(crate) fn evaluate(objects: &Objects, heap: &mut Heap, id: InstanceId, expr: &ConstExpr) -> Result<u128, Error> {
    let mut evaluator =
        Evaluator { instance: &objects.instances[id], globals: &objects.globals, heap, stack: Vec::new() };
    let (last, others) = expr.ops().split_last().expect("the expression was validated");
    for &op in others {
        let value = evaluator.step(op)?;
        evaluator.stack.push(value);
    }
    evaluator.step(*last)
}

/// The value of an instruction that takes no operand and makes no object.
#[inline]
pub(super) fn read(instance: &Instance, globals: &[Global], op: ConstOp) -> u128 {
    match op {
        ConstOp::Scalar(bits) => bits.into(),
        ConstOp::Vector(bytes) => u128::from_le_bytes(bytes),
        ConstOp::Global(index) => globals[usize::from(instance.globals[index as usize])].get(),
        ConstOp::Func(index) => instance.func_ref(index).address() as u128,
        _ => unreachable!("{op:?} is not read"),
    }
}

struct Evaluator<'a> {
    instance: &'a Instance,
    globals: &'a [Global],
    heap: &'a mut Heap,
    stack: Vec<u128>,
}

impl Evaluator<'_> {
    fn pop(&mut self) -> u64 {
        self.stack.pop().expect("the expression was validated") as u64
    }

    fn binary(&mut self, operation: fn(u64, u64) -> u64) -> u128 {
        let right = self.pop();
        operation(self.pop(), right).into()
    }

    fn step(&mut self, op: ConstOp) -> Result<u128, Error> {
        Ok(match op {
            ConstOp::Add => self.binary(u64::wrapping_add),
            ConstOp::Sub => self.binary(u64::wrapping_sub),
            ConstOp::Mul => self.binary(u64::wrapping_mul),
            ConstOp::I31 => i31(self.pop() as u32).into(),
            ConstOp::New(ty, contents) => self.new_object(ty, contents)? as u128,
            _ => read(self.instance, self.globals, op),
        })
    }

    fn new_object(&mut self, ty: u32, contents: Contents) -> Result<usize, Error> {
        let module = &self.instance.module;
        let operands = self.stack.split_off(self.stack.len() - contents.operands(module.module(), ty));
        let len = match (contents, &*operands) {
            (Contents::Elements(len), _) => len,
            (Contents::Default | Contents::Repeated, &[.., len]) => len as u32,
            _ => 0,
        };
        let header = Object { type_id: module.type_ids.id(ty), extra: len };
        self.heap.extend(self.heap.size_of(header))?;
        self.heap.followed.expect_constant(self.heap.size_of(header));
        let object = self.heap.place(header);
        let definition = &self.heap.ty(header.type_id).definition;
        let count = match contents {
            Contents::Default => 0,
            Contents::Repeated => len as usize,
            Contents::Fields | Contents::Elements(_) => operands.len(),
        };
        for index in 0..count {
            let (field, element) = definition.place(index);
            let raw = operands[if contents == Contents::Repeated { 0 } else { index }];
            // SAFETY: the place is within the new object, and validation has checked the operand's type.
            unsafe { gc::write(field.address(object, element), field.bytes(), raw) };
        }
        Ok(object)
    }
}
