//! Turns Cranelift's stack maps and exception tables into [`FrameTables`].

use cranelift_codegen::ir::StackSlot;
use cranelift_codegen::{CompiledCode, FinalizedMachExceptionHandler};
use stoker_abi::{FrameTables, List, Safepoint};

/// What the translator knows of a function's frame.
#[derive(Default)]
pub struct FrameFacts {
    /// The lists of tags. Each of Cranelift's tags is the number of one.
    pub tables: FrameTables,
    /// Where the context is kept, if there are handlers.
    pub context: Option<StackSlot>,
    /// A slot of this many references, which are valid at every call.
    pub resident: Option<(StackSlot, u32)>,
}

pub fn convert(code: &CompiledCode, FrameFacts { mut tables, context, resident }: FrameFacts) -> Option<FrameTables> {
    let layout = code.buffer.frame_layout()?;
    let from_fp = |from_sp: u32| from_sp as i32 - layout.frame_to_fp_offset as i32;
    if let Some(slot) = context {
        (tables.frame_size, tables.context) = (layout.frame_to_fp_offset, from_fp(layout.stackslots[slot].offset));
    }
    let mut always = List::default();
    if let Some((slot, count)) = resident {
        for index in 0..count {
            always = tables.prepend(from_fp(layout.stackslots[slot].offset + 8 * index), always);
        }
    }

    let mut maps = code.buffer.user_stack_maps().iter().peekable();
    for call in code.buffer.call_sites() {
        let entries = maps.next_if(|map| map.0 == call.ret_addr).into_iter().flat_map(|map| map.2.entries());
        let references = entries.fold(always, |list, (_, offset)| tables.prepend(from_fp(offset), list));
        let (tags, landing) = match call.exception_handlers {
            [FinalizedMachExceptionHandler::Tag(tags, landing)] => (List(tags.as_u32()), *landing),
            _ => (List::default(), 0),
        };
        if !references.is_empty() || !tags.is_empty() {
            tables.safepoints.push(Safepoint { returns_to: call.ret_addr, references, tags, landing });
        }
    }
    // A map that matched no call would leave a reference behind.
    maps.next().is_none().then_some(tables)
}
