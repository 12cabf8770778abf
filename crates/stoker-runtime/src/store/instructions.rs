//! The instructions that generated code leaves to the runtime.

use std::slice;

use stoker_abi::Trap;
use stoker_abi::convention::ArrayStatus;
use stoker_abi::layout::Object;
use stoker_module::instr::RuntimeOp;

use super::Store;
use super::wait::WaitTarget;
use crate::Width::{W32, W64};
use crate::gc::{locate_elements, remember_elements};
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
        op: RuntimeOp,
        id: InstanceId,
        Operands { immediates: (index, second), values }: Operands,
    ) -> Result<u64, Error> {
        let objects = &mut self.objects;
        let instance = &mut objects.instances[id];
        let (memory, table) = (|| instance.memories[index as usize], || instance.tables[index as usize]);
        let is_data = matches!(op, RuntimeOp::ArrayNewData | RuntimeOp::ArrayInitData);
        let array_init =
            |from, len| ArrayInit { ty: index, is_data, segment: second, from: from as u32, len: len as u32 };
        let init = |[to, from, len, _]: [u64; 4]| Init { target: index, segment: second, to, from, len };
        // SAFETY: promised by the caller.
        unsafe {
            match (op, values) {
                (RuntimeOp::MemoryGrow, [pages, ..]) => {
                    return Ok(objects.memories.grow(memory(), pages).unwrap_or(REFUSED));
                }
                (RuntimeOp::MemoryNotify, [address, count, offset, _]) => {
                    let target = WaitTarget { memory: memory(), address, offset, width: W32 };
                    return Ok(self.notify(target, count as u32)?.into());
                }
                (RuntimeOp::MemoryWait32, [address, expected, timeout, offset]) => {
                    let target = WaitTarget { memory: memory(), address, offset, width: W32 };
                    return Ok(self.wait(host, target, (expected as u32).into(), timeout as i64)? as u64);
                }
                (RuntimeOp::MemoryWait64, [address, expected, timeout, offset]) => {
                    let target = WaitTarget { memory: memory(), address, offset, width: W64 };
                    return Ok(self.wait(host, target, expected, timeout as i64)? as u64);
                }
                (RuntimeOp::TableGrow, [fill, count, ..]) => {
                    return Ok(objects.tables.grow(table(), count, fill).unwrap_or(REFUSED));
                }
                (RuntimeOp::ArrayNewData | RuntimeOp::ArrayNewElem, [from, len, ..]) => {
                    return self.new_array(host, id, array_init(from, len));
                }
                (RuntimeOp::ArrayInitData | RuntimeOp::ArrayInitElem, [array, to, from, len]) => {
                    self.init_array(id, array as usize, to as u32, array_init(from, len))?;
                }
                (RuntimeOp::MemoryInit, _) => init_memory(objects, id, init(values))?,
                (RuntimeOp::TableInit, _) => init_table(objects, id, init(values))?,
                (RuntimeOp::DataDrop, _) => instance.dropped_data[index as usize] = true,
                (RuntimeOp::ElemDrop, _) => instance.elements[index as usize] = Elements::dropped(),
                (RuntimeOp::TableFill, [to, value, len, _]) => objects.tables.slice(table(), to, len)?.fill(value),
                (RuntimeOp::TableCopy, [to, from, len, _]) => {
                    objects.tables.copy((table(), to), (instance.tables[second as usize], from), len)?;
                }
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
        let element = instance.module.module().field(init.ty, 0);
        let shift = element.shift();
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
        if element.may_hold_object() {
            // SAFETY: so many references have been located.
            unsafe { remember_elements(&self.shared, array, to, init.len) };
        }
        // SAFETY: so many references have been located, and nothing else touches the heap meanwhile.
        let elements = unsafe { slice::from_raw_parts_mut(first.cast(), init.len as usize) };
        source.read_elements(&self.objects.globals, elements)
    }
}
