//! Constant expressions, and the segments that fill tables, memories and arrays.

use std::ops::Range;

use stoker_abi::Trap;
use stoker_abi::layout::Object;
use stoker_module::{ConstExpr, ConstOp, Contents, Module};

use crate::global::Global;
use crate::heap::{self, i31};
use crate::instance::Instance;
use crate::table::span;
use crate::template::Shape;
use crate::{Error, InstanceId, Store};

/// What an instance has of an element segment.
pub(crate) enum Elements {
    /// The module's expressions, each of one instruction that can be evaluated at any time with the same result.
    Unevaluated,
    /// References, which may be to objects that were made for them. There are none once the segment is dropped.
    Evaluated(Box<[u64]>),
}

impl Elements {
    pub fn dropped() -> Self {
        Self::Evaluated(Box::default())
    }
}

/// Whether each item of an element segment can be left [unevaluated](Elements::Unevaluated).
pub(crate) fn is_plain(items: &[ConstExpr]) -> bool {
    items.iter().all(|item| matches!(item.ops(), [op] if !matches!(op, ConstOp::New(..))))
}

/// The contents of a data segment.
pub(crate) fn data(module: &Module, segment: u32) -> &[u8] {
    let range = &module.data[segment as usize].items;
    &module.bytes()[range.start as usize..range.end as usize]
}

impl Instance {
    /// The value of an instruction that takes no operand and makes no object.
    #[inline]
    fn read(&self, globals: &[Global], op: ConstOp) -> Result<u128, Error> {
        Ok(match op {
            ConstOp::Scalar(bits) => bits.into(),
            ConstOp::Vector(bytes) => u128::from_le_bytes(bytes),
            ConstOp::Global(index) => globals[usize::from(self.globals[index as usize])].get(),
            ConstOp::Func(index) => self.func_ref(index)? as u128,
            _ => unreachable!("{op:?} is not read"),
        })
    }

    /// `len` bytes of a data segment.
    pub fn data(&self, segment: u32, from: u64, len: u64) -> Result<&[u8], Trap> {
        let module = self.code.module();
        let is_applied = self.is_complete && module.data[segment as usize].active.is_some();
        let data = if is_applied || self.dropped_data[segment as usize] { &[] } else { data(module, segment) };
        Ok(&data[span(from, len, data.len()).ok_or(Trap::MemoryOutOfBounds)?])
    }

    /// `len` places in an element segment.
    pub fn element_span(&self, segment: u32, from: u64, len: u64) -> Result<Range<usize>, Trap> {
        let size = match &self.elements[segment as usize] {
            Elements::Unevaluated => self.code.module().elements[segment as usize].items.len(),
            Elements::Evaluated(references) => references.len(),
        };
        span(from, len, size).ok_or(Trap::TableOutOfBounds)
    }

    /// Fills `to` from an element segment.
    pub fn read_elements(&self, globals: &[Global], segment: u32, from: u64, to: &mut [u64]) -> Result<(), Error> {
        let span = self.element_span(segment, from, to.len() as u64)?;
        match &self.elements[segment as usize] {
            Elements::Evaluated(references) => to.copy_from_slice(&references[span]),
            Elements::Unevaluated => {
                for (element, item) in to.iter_mut().zip(&self.code.module().elements[segment as usize].items[span]) {
                    *element = self.read(globals, item.ops()[0])? as u64;
                }
            }
        }
        Ok(())
    }

    /// Fills `to` from a whole active segment, whose references the template has made.
    fn read_shape(&self, globals: &[Global], segment: u32, shape: &Shape, to: &mut [u64]) -> Result<(), Error> {
        let context = self.context() as u64;
        for (element, &offset) in to.iter_mut().zip(&shape.offsets) {
            *element = context.wrapping_add_signed(offset.into());
        }
        shape.others.iter().try_for_each(|&at| self.read_elements(globals, segment, at as u64, &mut to[at..=at]))
    }

    /// The addresses of the references in its segments, for the collector to update.
    pub fn traced_slots(&mut self) -> impl Iterator<Item = usize> {
        let references = self.elements.iter_mut().flat_map(|elements| match elements {
            Elements::Evaluated(references) => &mut **references,
            Elements::Unevaluated => &mut [],
        });
        references.map(|reference| std::ptr::from_mut(reference) as usize)
    }
}

impl Store {
    /// The value of an expression. If garbage leaves no room for its objects, it starts again after a collection.
    #[inline]
    pub(crate) fn evaluate(&mut self, id: InstanceId, expr: &ConstExpr) -> Result<u128, Error> {
        match self.evaluate_without_collecting(id, expr) {
            Err(Error::Trap(Trap::HeapExhausted)) => {
                self.collect();
                self.evaluate_without_collecting(id, expr)
            }
            outcome => outcome,
        }
    }

    /// No object moves, so the operands on the way are safe.
    #[inline]
    fn evaluate_without_collecting(&mut self, id: InstanceId, expr: &ConstExpr) -> Result<u128, Error> {
        let mut stack = Vec::new();
        if let ConstExpr::One(op) = expr {
            return self.step(id, *op, &mut stack);
        }
        for &op in expr.ops() {
            let value = self.step(id, op, &mut stack)?;
            stack.push(value);
        }
        Ok(stack[0])
    }

    fn step(&mut self, id: InstanceId, op: ConstOp, stack: &mut Vec<u128>) -> Result<u128, Error> {
        let mut pop = || stack.pop().expect("the expression was validated") as u64;
        Ok(match op {
            ConstOp::Add => pop().wrapping_add(pop()).into(),
            ConstOp::Sub => pop().wrapping_neg().wrapping_add(pop()).into(),
            ConstOp::Mul => pop().wrapping_mul(pop()).into(),
            ConstOp::I31 => i31(pop() as u32).into(),
            ConstOp::New(ty, contents) => {
                let operands = stack.split_off(stack.len() - contents.operands(self.code_of(id).module(), ty));
                self.new_constant(self.code_of(id).type_ids.0[ty as usize], contents, &operands)? as u128
            }
            _ => self.instances[id].read(&self.globals.0, op)?,
        })
    }

    fn new_constant(&mut self, type_id: u32, contents: Contents, operands: &[u128]) -> Result<usize, Error> {
        let len = match (contents, operands) {
            (Contents::Elements(len), _) => len,
            (Contents::Default | Contents::Repeated, &[.., len]) => len as u32,
            _ => 0,
        };
        self.extend(self.heap.ty(type_id).definition.size_with(len))?;
        let object = self.place(Object { type_id, extra: len });
        let definition = &self.heap.ty(type_id).definition;
        let count = match contents {
            Contents::Default => 0,
            Contents::Repeated => len as usize,
            Contents::Fields | Contents::Elements(_) => operands.len(),
        };
        for index in 0..count {
            let (field, element) = definition.place(index);
            let raw = operands[if contents == Contents::Repeated { 0 } else { index }];
            // SAFETY: the place is within the new object, and validation has checked the operand's type.
            unsafe { heap::write(field.address(object, element), field.bytes(), raw) };
        }
        Ok(object)
    }

    /// Evaluates the element segments that may make objects, since each must be made just once.
    pub(crate) fn define_elements(&mut self, id: InstanceId) -> Result<(), Error> {
        let code = self.code_of(id).clone();
        for (index, segment) in code.module().elements.iter().enumerate() {
            let template = self.instances[id].template.as_ref();
            if template.map_or_else(|| is_plain(&segment.items), |it| it.shapes[index].is_some()) {
                self.instances[id].elements.push(Elements::Unevaluated);
                continue;
            }
            // The references go straight into the instance, where a collection for a later one will find them.
            self.instances[id].elements.push(Elements::Evaluated(vec![0; segment.items.len()].into_boxed_slice()));
            for (place, item) in segment.items.iter().enumerate() {
                let reference = self.evaluate(id, item)? as u64;
                if let Elements::Evaluated(references) = &mut self.instances[id].elements[index] {
                    references[place] = reference;
                }
            }
        }
        Ok(())
    }

    /// Copies an instance's active segments. After a trap, those before it stay copied, as the specification asks.
    pub fn apply_segments(&mut self, id: InstanceId) -> Result<(), Error> {
        let code = self.code_of(id).clone();
        let outcome = self.apply_elements(id, code.module());
        let instance = &self.instances[id];
        match (outcome, instance.template.as_ref().and_then(|template| template.image.as_ref())) {
            (Ok(()), None) => self.apply_data(id, code.module())?,
            (Ok(()), Some(_)) => {}
            (Err(error), None) => return Err(error),
            // An imported table may have been given a function, which must not see data that was never applied.
            (Err(error), Some(image)) => {
                self.memories[instance.memories[0]].bytes_mut()[image.range.clone()].fill(0);
                return Err(error);
            }
        }
        self.instances[id].is_complete = true;
        Ok(())
    }

    fn segment_start(&mut self, id: InstanceId, expr: &ConstExpr, is_64: bool) -> Result<u64, Error> {
        self.evaluate(id, expr).map(|bits| if is_64 { bits as u64 } else { u64::from(bits as u32) })
    }

    fn apply_elements(&mut self, id: InstanceId, module: &Module) -> Result<(), Error> {
        for (index, segment) in (0..).zip(&module.elements) {
            let Some((table, expr)) = &segment.active else { continue };
            let start = self.segment_start(id, expr, module.tables[*table as usize].limits.is_64)?;
            let instance = &self.instances[id];
            let to = self.tables[instance.tables[*table as usize]].slice(start, segment.items.len() as u64)?;
            match instance.template.as_ref().and_then(|template| template.shapes[index as usize].as_ref()) {
                Some(shape) => instance.read_shape(&self.globals.0, index, shape, to)?,
                None => instance.read_elements(&self.globals.0, index, 0, to)?,
            }
            self.instances[id].elements[index as usize] = Elements::dropped();
        }
        Ok(())
    }

    fn apply_data(&mut self, id: InstanceId, module: &Module) -> Result<(), Error> {
        for (index, segment) in (0..).zip(&module.data) {
            let Some((memory, expr)) = &segment.active else { continue };
            let start = self.segment_start(id, expr, module.memories[*memory as usize].is_64)?;
            self.init_memory(id, [*memory, index], [start, 0, segment.items.len() as u64])?;
            self.instances[id].dropped_data[index as usize] = true;
        }
        Ok(())
    }

    /// `table.init`.
    pub(crate) fn init_table(
        &mut self,
        id: InstanceId,
        [table, segment]: [u32; 2],
        [to, from, len]: [u64; 3],
    ) -> Result<(), Error> {
        let instance = &self.instances[id];
        instance.read_elements(
            &self.globals.0,
            segment,
            from,
            self.tables[instance.tables[table as usize]].slice(to, len)?,
        )
    }

    /// `memory.init`.
    pub(crate) fn init_memory(
        &mut self,
        id: InstanceId,
        [memory, segment]: [u32; 2],
        [to, from, len]: [u64; 3],
    ) -> Result<(), Trap> {
        let instance = &self.instances[id];
        let bytes = self.memories[instance.memories[memory as usize]].bytes_mut();
        let to = span(to, len, bytes.len()).ok_or(Trap::MemoryOutOfBounds)?;
        bytes[to].copy_from_slice(instance.data(segment, from, len)?);
        Ok(())
    }
}
