//! The instructions that generated code leaves to the runtime.

use stoker_module::Builtin;

use crate::{Error, InstanceId, Store};

/// What `memory.grow` and `table.grow` give when they fail: -1, at either width.
const REFUSED: u64 = u64::MAX;

impl Store {
    /// Carries out one instruction. Operands beyond its own are arbitrary.
    pub(crate) fn execute(
        &mut self,
        instruction: Builtin,
        id: InstanceId,
        immediates: [u32; 2],
        operands: [u64; 3],
    ) -> Result<u64, Error> {
        let instance = &mut self.instances[id];
        let ([first, second], [a, b, c]) = (immediates.map(|index| index as usize), operands);
        match instruction {
            Builtin::MemoryGrow => return Ok(self.memories[instance.memories[first]].grow(a).unwrap_or(REFUSED)),
            Builtin::TableGrow => return Ok(self.tables[instance.tables[first]].grow(b, a).unwrap_or(REFUSED)),
            Builtin::RefFunc => return Ok(self.func_ref(id, immediates[0])? as u64),
            Builtin::MemoryInit => self.init_memory(id, immediates, operands)?,
            Builtin::TableInit => self.init_table(id, immediates, operands)?,
            Builtin::DataDrop => instance.dropped_data[first] = true,
            Builtin::ElemDrop => instance.dropped_elements[first] = true,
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
