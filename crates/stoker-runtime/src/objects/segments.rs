//! The segments that fill tables, memories and arrays.

use std::ops::Range;

use stoker_abi::Trap;
use stoker_module::{ConstExpr, ConstOp, DataPlace, Module};

use super::constant::{self, evaluate};
use super::template::Shape;
use super::{Global, Instance, InstanceId, Objects, Progress};
use crate::gc::Heap;
use crate::{Error, span};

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

    pub fn references(&mut self) -> &mut [u64] {
        match self {
            Self::Evaluated(references) => references,
            Self::Unevaluated => &mut [],
        }
    }
}

/// Whether each item of an element segment can be left [unevaluated](Elements::Unevaluated).
pub(super) fn is_plain(items: &[ConstExpr]) -> bool {
    items.iter().all(|item| matches!(item.ops(), [op] if !matches!(op, ConstOp::New(..))))
}

/// The contents of a data segment.
pub(super) fn data(module: &Module, segment: u32) -> &[u8] {
    let range = &module.data[segment as usize].bytes;
    &module.bytes()[range.start as usize..range.end as usize]
}

/// One of an instance's segments, from some place in it on.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub instance: &'a Instance,
    pub segment: u32,
    pub from: u64,
}

impl<'a> Source<'a> {
    /// `len` bytes of a data segment.
    pub fn bytes(self, len: u64) -> Result<&'a [u8], Trap> {
        let (module, index) = (self.instance.module.module(), self.segment as usize);
        let is_applied = self.instance.progress == Progress::Complete && module.data[index].place != DataPlace::Passive;
        let data = if is_applied || self.instance.dropped_data[index] { &[] } else { data(module, self.segment) };
        Ok(&data[span(self.from, len, data.len()).ok_or(Trap::MemoryOutOfBounds)?])
    }

    fn items(self) -> &'a [ConstExpr] {
        &self.instance.module.module().elements[self.segment as usize].items
    }

    /// `len` places in an element segment.
    pub fn element_span(self, len: u64) -> Result<Range<usize>, Trap> {
        let size = match &self.instance.elements[self.segment as usize] {
            Elements::Unevaluated => self.items().len(),
            Elements::Evaluated(references) => references.len(),
        };
        span(self.from, len, size).ok_or(Trap::TableOutOfBounds)
    }

    /// Fills `to` from an element segment.
    pub fn read_elements(self, globals: &[Global], to: &mut [u64]) -> Result<(), Trap> {
        let span = self.element_span(to.len() as u64)?;
        match &self.instance.elements[self.segment as usize] {
            Elements::Evaluated(references) => to.copy_from_slice(&references[span]),
            Elements::Unevaluated => {
                for (element, item) in to.iter_mut().zip(&self.items()[span]) {
                    *element = constant::read(self.instance, globals, item.ops()[0]) as u64;
                }
            }
        }
        Ok(())
    }

    /// Fills `to` from a whole active segment, whose references the template has made.
    fn read_shape(self, globals: &[Global], shape: &Shape, to: &mut [u64]) -> Result<(), Trap> {
        let context = self.instance.context().address() as u64;
        for (element, &offset) in to.iter_mut().zip(&shape.offsets) {
            *element = context.wrapping_add_signed(offset.into());
        }
        for &at in &shape.others {
            Self { from: at as u64, ..self }.read_elements(globals, &mut to[at..=at])?;
        }
        Ok(())
    }
}

/// The operands of `memory.init` or `table.init`.
#[derive(Clone, Copy)]
pub(crate) struct Init {
    /// The index of the memory or the table.
    pub target: u32,
    pub segment: u32,
    pub to: u64,
    pub from: u64,
    pub len: u64,
}

/// # Safety
/// The segment's references must suit the table.
pub(crate) unsafe fn init_table(objects: &mut Objects, id: InstanceId, init: Init) -> Result<(), Trap> {
    let instance = &objects.instances[id];
    // SAFETY: promised by the caller.
    let to = unsafe { objects.tables.slice(instance.tables[init.target as usize], init.to, init.len) }?;
    Source { instance, segment: init.segment, from: init.from }.read_elements(&objects.globals, to)
}

pub(crate) fn init_memory(objects: &mut Objects, id: InstanceId, init: Init) -> Result<(), Trap> {
    let instance = &objects.instances[id];
    let bytes = Source { instance, segment: init.segment, from: init.from }.bytes(init.len)?;
    objects.memories[instance.memories[init.target as usize]].write(init.to, bytes)
}

/// Copies an instance's active segments. After a trap, those before it stay copied, as the specification asks.
pub(crate) fn apply_segments(objects: &mut Objects, heap: &mut Heap, id: InstanceId) -> Result<(), Error> {
    assert!(objects.instances[id].progress == Progress::Defined, "the instance is not waiting for its segments");
    let module = objects.instances[id].module.clone();
    let outcome = apply_elements(objects, heap, id, module.module());
    let instance = &objects.instances[id];
    match (outcome, instance.template.as_ref().and_then(|template| template.image.as_ref())) {
        (Ok(()), None) => apply_data(objects, heap, id, module.module())?,
        (Ok(()), Some(_)) => {}
        (Err(error), None) => return Err(error),
        // An imported table may have been given a function, which must not see data that was never applied.
        (Err(error), Some(image)) => {
            objects.memories[instance.memories[0]].bytes_mut()[image.range.clone()].fill(0);
            return Err(error);
        }
    }
    objects.instances[id].progress = Progress::Complete;
    Ok(())
}

fn address(bits: u128, is_64: bool) -> u64 {
    if is_64 { bits as u64 } else { u64::from(bits as u32) }
}

fn apply_elements(objects: &mut Objects, heap: &mut Heap, id: InstanceId, module: &Module) -> Result<(), Error> {
    for (index, segment) in module.elements.iter().enumerate() {
        let Some((table, expr)) = &segment.active else { continue };
        let start = address(evaluate(objects, heap, id, expr)?, module.tables[*table as usize].limits.is_64);
        let instance = &objects.instances[id];
        // SAFETY: validation has checked that the segment suits the table.
        let to = unsafe { objects.tables.slice(instance.tables[*table as usize], start, segment.items.len() as u64) }?;
        let source = Source { instance, segment: index as u32, from: 0 };
        match instance.template.as_ref().and_then(|template| template.shapes[index].as_ref()) {
            Some(shape) => source.read_shape(&objects.globals, shape, to)?,
            None => source.read_elements(&objects.globals, to)?,
        }
        objects.instances[id].elements[index] = Elements::dropped();
    }
    Ok(())
}

fn apply_data(objects: &mut Objects, heap: &mut Heap, id: InstanceId, module: &Module) -> Result<(), Error> {
    for (index, segment) in (0..).zip(&module.data) {
        let (memory, to) = match segment.place {
            DataPlace::Passive => continue,
            DataPlace::Fixed(to) => (0, to.into()),
            DataPlace::Computed(place) => {
                let (memory, expr) = &module.data_places[place as usize];
                (*memory as usize, address(evaluate(objects, heap, id, expr)?, module.memories[*memory as usize].is_64))
            }
        };
        objects.memories[objects.instances[id].memories[memory]].write(to, data(module, index))?;
        objects.instances[id].dropped_data[index as usize] = true;
    }
    Ok(())
}
