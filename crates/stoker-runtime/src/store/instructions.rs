//! The instructions that generated code leaves to the runtime.

use std::slice;

use stoker_abi::convention::ArrayStatus;
use stoker_abi::layout::Object;
use stoker_abi::{Builtin, Trap};

use super::Store;
use super::wait::WaitTarget;
use crate::Width::{W32, W64};
use crate::gc::locate_elements;
use crate::objects::{Elements, Init, Source, init_memory, init_table};
use crate::{Error, Host, InstanceId};

/// What `memory.grow` and `table.grow` give when they fail: -1, at either width.
const REFUSED: u64 = u64::MAX;

/// What an instruction is passed. Those beyond its own are arbitrary.
pub(super) struct Operands {
    pub immediates: (u32, u32),
    pub values: [u64; 4],
}

/// Some of a data or an element segment, on its way into an array.
#[derive(Clone, Copy)]
struct ArrayInit {
    ty: u32,
    is_data: bool,
    segment: u32,
    from: u32,
    len: u32,
}

impl Store {
    /// Carries out one instruction.
    ///
    /// # Safety
    /// The operands must have the types that validation has found for the instruction.
    pub(super) unsafe fn execute(
        &mut self,
        host: &mut dyn Host,
        instruction: Builtin,
        id: InstanceId,
        Operands { immediates: (first, second), values: [a, b, c, d] }: Operands,
    ) -> Result<u64, Error> {
        let objects = &mut self.objects;
        let (instance, index) = (&mut objects.instances[id], first as usize);
        let init = Init { target: first, segment: second, to: a, from: b, len: c };
        let is_data = matches!(instruction, Builtin::ArrayNewData | Builtin::ArrayInitData);
        let array_init =
            |from, len| ArrayInit { ty: first, is_data, segment: second, from: from as u32, len: len as u32 };
        // SAFETY: promised by the caller.
        unsafe {
            match instruction {
                Builtin::MemoryGrow => {
                    return Ok(objects.memories.grow(instance.memories[index], a).unwrap_or(REFUSED));
                }
                Builtin::TableGrow => return Ok(objects.tables.grow(instance.tables[index], b, a).unwrap_or(REFUSED)),
                Builtin::MemoryNotify => {
                    let target = WaitTarget { memory: instance.memories[index], address: a, offset: c, width: W32 };
                    return Ok(self.notify(target, b as u32)?.into());
                }
                Builtin::MemoryWait32 | Builtin::MemoryWait64 => {
                    let (width, expected) =
                        if instruction == Builtin::MemoryWait32 { (W32, (b as u32).into()) } else { (W64, b) };
                    let target = WaitTarget { memory: instance.memories[index], address: a, offset: d, width };
                    return Ok(self.wait(host, target, expected, c as i64)? as u64);
                }
                Builtin::RefFunc => return Ok(instance.func_ref(first).address() as u64),
                Builtin::ArrayNewData | Builtin::ArrayNewElem => return self.new_array(host, id, array_init(a, b)),
                Builtin::ArrayInitData | Builtin::ArrayInitElem => {
                    self.init_array(id, a as usize, b as u32, array_init(c, d))?;
                }
                Builtin::MemoryInit => init_memory(objects, id, init)?,
                Builtin::TableInit => init_table(objects, id, init)?,
                Builtin::DataDrop => instance.dropped_data[index] = true,
                Builtin::ElemDrop => instance.elements[index] = Elements::dropped(),
                Builtin::TableFill => objects.tables.slice(instance.tables[index], a, c)?.fill(b),
                Builtin::TableCopy => {
                    objects.tables.copy((instance.tables[index], a), (instance.tables[second as usize], b), c)?;
                }
                other => unreachable!("{other:?} is not an instruction"),
            }
        }
        Ok(0)
    }

    /// # Safety
    /// The instruction must have been validated.
    unsafe fn new_array(&mut self, host: &mut dyn Host, id: InstanceId, init: ArrayInit) -> Result<u64, Error> {
        let instance = &self.objects.instances[id];
        let definition = &instance.module.module().definitions[init.ty as usize];
        // The segment's bounds are checked before the heap's.
        let source = Source { instance, segment: init.segment, from: init.from.into() };
        if init.is_data {
            source.bytes(u64::from(init.len) << definition.element().shift())?;
        } else {
            source.element_span(init.len.into())?;
        }
        let header = Object { type_id: instance.module.type_ids.id(init.ty), extra: init.len };
        self.reserve_for(host, id, init.ty, self.heap.size_of(header))?;
        let array = self.heap.place(header);
        // SAFETY: the array has just been made with this type.
        unsafe { self.init_array(id, array, 0, init) }?;
        Ok(array as u64)
    }

    /// # Safety
    /// `array` must be null or an array of the type, and the instruction must have been validated.
    unsafe fn init_array(&mut self, id: InstanceId, array: usize, to: u32, init: ArrayInit) -> Result<(), Trap> {
        let instance = &self.objects.instances[id];
        let shift = instance.module.module().definitions[init.ty as usize].element().shift();
        // SAFETY: promised by the caller.
        let first = unsafe { locate_elements(array, to, init.len, shift.into()) }.map_err(|status| match status {
            ArrayStatus::Null => Trap::NullArray,
            _ => Trap::ArrayOutOfBounds,
        })?;
        let source = Source { instance, segment: init.segment, from: init.from.into() };
        if init.is_data {
            let data = source.bytes(u64::from(init.len) << shift)?;
            // SAFETY: so many bytes have been located, and validation has made sure that they are not references.
            unsafe { first.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
            return Ok(());
        }
        // SAFETY: so many references have been located, and nothing else touches the heap meanwhile.
        let elements = unsafe { slice::from_raw_parts_mut(first.cast(), init.len as usize) };
        source.read_elements(&self.objects.globals, elements)
    }
}
