//! The instructions that generated code leaves to the runtime.

use stoker_abi::Builtin;

use crate::heap::Source;
use crate::segments::Elements;
use crate::{Error, InstanceId, Store};

/// What `memory.grow` and `table.grow` give when they fail: -1, at either width.
const REFUSED: u64 = u64::MAX;

impl Store {
    /// Carries out one instruction. Operands beyond its own are arbitrary.
    ///
    /// # Safety
    /// The operands must have the types that validation has found for the instruction.
    pub(crate) unsafe fn execute(
        &mut self,
        instruction: Builtin,
        id: InstanceId,
        immediates: [u32; 2],
        [a, b, c, d]: [u64; 4],
    ) -> Result<u64, Error> {
        let instance = &mut self.instances[id];
        let ([first, second], operands) = (immediates.map(|index| index as usize), [a, b, c]);
        let source = match instruction {
            Builtin::ArrayNewData | Builtin::ArrayInitData => Source::Data,
            _ => Source::Elements,
        };
        match instruction {
            Builtin::MemoryGrow => {
                let memory = instance.memories[first];
                return Ok(self.grow_memory(memory, a).unwrap_or(REFUSED));
            }
            Builtin::TableGrow => {
                return Ok(self.tables[instance.tables[first]].grow(b, a, &mut self.table_quota).unwrap_or(REFUSED));
            }
            Builtin::RefFunc => return Ok(instance.func_ref(immediates[0])? as u64),
            Builtin::MemoryInit => self.init_memory(id, immediates, operands)?,
            Builtin::TableInit => self.init_table(id, immediates, operands)?,
            Builtin::DataDrop => instance.dropped_data[first] = true,
            Builtin::ElemDrop => instance.elements[first] = Elements::dropped(),
            Builtin::ArrayNewData | Builtin::ArrayNewElem => {
                return Ok(self.new_array_from(id, source, immediates, [a as u32, b as u32])? as u64);
            }
            Builtin::ArrayInitData | Builtin::ArrayInitElem => {
                // SAFETY: promised by the caller.
                unsafe { self.init_array(id, source, immediates, a as usize, [b as u32, c as u32, d as u32]) }?;
            }
            Builtin::TableFill => self.tables[instance.tables[first]].slice(a, c)?.fill(b),
            Builtin::TableCopy => {
                let (to, from) = (instance.tables[first], instance.tables[second]);
                self.copy_table((to, a), (from, b), c)?;
            }
            other => unreachable!("{other:?} is not an instruction"),
        }
        Ok(0)
    }
}
