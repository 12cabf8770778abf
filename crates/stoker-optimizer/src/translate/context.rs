//! What the context leads to, memories' bytes aside: extents, globals and tables.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AliasRegion, AliasRegionData, Function, InstBuilder, MemFlagsData, Type, Value};
use stoker_abi::Trap;
use stoker_abi::layout::{ContextPlace, Extent, Header};
use stoker_module::{ConstExpr, ConstOp, GlobalType, ValType};

use super::{POINTER, Translator, ir_type};
use crate::backend::trap_codes;

/// A kind of storage. A store to one leaves what Cranelift knows of the others intact.
///
/// Two imports may be the same thing, so all memories are one region, as are all tables and all globals.
#[derive(Clone, Copy, Debug)]
pub enum Region {
    Memory,
    Globals,
    Counters,
    Tables,
    Buffer,
    Image,
    /// The runtime's structures, which change only during a call.
    Context,
    /// The fields and elements of objects.
    Objects,
    /// Their types and lengths.
    Headers,
}

pub struct Regions([AliasRegion; 9]);

impl Regions {
    pub fn new(function: &mut Function) -> Self {
        let names = ["memory", "globals", "counters", "tables", "buffer", "image", "context", "objects", "headers"];
        Self(std::array::from_fn(|index| {
            function
                .dfg
                .alias_regions
                .insert(AliasRegionData { user_id: index as u32, description: names[index].into() })
        }))
    }
}

impl Translator<'_> {
    /// The flags of an access that cannot trap. None claims alignment, which only vectors would profit from.
    pub fn flags(&self, region: Region) -> MemFlagsData {
        MemFlagsData::new().with_notrap().with_alias_region(Some(self.regions.0[region as usize]))
    }

    pub fn trapping_flags(&self, region: Region, trap: Trap) -> MemFlagsData {
        self.flags(region).with_trap_code(Some(trap_codes::encode(trap)))
    }

    /// Loads from the context, where the load is written.
    ///
    /// This suits even a constant, if a call follows its use: hoisted, it would only be spilled.
    pub fn load_field(&mut self, ty: Type, offset: i32) -> Value {
        let (flags, context) = (self.flags(Region::Context), self.context);
        self.ins().load(ty, flags, context, offset)
    }

    /// Loads what never changes. Cranelift may share the load, and hoist it out of loops.
    pub fn load_constant(&mut self, ty: Type, base: Value, offset: i32) -> Value {
        self.ins().load(ty, MemFlagsData::new().with_notrap().with_readonly().with_can_move(), base, offset)
    }

    /// The address of the store's buffer.
    pub fn buffer(&mut self) -> Value {
        self.load_field(POINTER, Header::STORE)
    }

    /// A place as a base and an offset.
    pub fn locate(&mut self, place: ContextPlace) -> (Value, i32) {
        match place {
            ContextPlace::Inline(offset) => (self.context, offset),
            ContextPlace::Imported(offset) => (self.load_constant(POINTER, self.context, offset), 0),
        }
    }

    /// The present value of a field of an [`Extent`].
    pub fn extent_field(&mut self, extent: ContextPlace, field: i32) -> Value {
        let (flags, (base, offset)) = (self.flags(Region::Context), self.locate(extent));
        self.ins().load(POINTER, flags, base, offset + field)
    }

    /// `address`, or null if it is out of bounds, so that an access to it faults. The choice is a conditional
    /// move, which the processor does not speculate past.
    pub fn guard(&mut self, out_of_bounds: Value, address: Value) -> Value {
        let null = self.word_constant(0_u32);
        self.ins().select_spectre_guard(out_of_bounds, null, address)
    }

    pub fn global_get(&mut self, index: u32) {
        let module = self.module;
        let GlobalType { content, mutable, .. } = module.globals[index as usize];
        let first_value = index.checked_sub(module.imported.globals).map(|index| &module.global_values[index as usize]);
        let value = match first_value.filter(|_| !mutable) {
            Some(&ConstExpr::One(ConstOp::Scalar(bits))) => self.constant(content.repr(), bits.into()),
            Some(&ConstExpr::One(ConstOp::Vector(bytes))) => self.constant(content.repr(), u128::from_le_bytes(bytes)),
            _ => {
                let (ty, flags) = (ir_type(content.repr()), self.flags(Region::Globals));
                let (base, offset) = self.locate(self.layout.global(index));
                // The collector changes even an immutable global.
                let changes = mutable || content.is_traced();
                let value = if changes {
                    self.ins().load(ty, flags, base, offset)
                } else {
                    self.load_constant(ty, base, offset)
                };
                self.references.add_typed(content, value);
                value
            }
        };
        self.push(value);
    }

    pub fn global_set(&mut self, index: u32) {
        let (value, flags) = (self.pop(), self.flags(Region::Globals));
        let (base, offset) = self.locate(self.layout.global(index));
        self.ins().store(flags, value, base, offset);
    }

    fn table_len(&mut self, table: u32) -> Value {
        match self.module.fixed_table_size(table) {
            Some(size) => self.word_constant(size as u64),
            None => self.extent_field(self.layout.table(table), Extent::LEN),
        }
    }

    fn element_address(&mut self, table: u32, index: Value) -> Value {
        let base = self.extent_field(self.layout.table(table), Extent::BASE);
        let (index, len) = (self.word(index), self.table_len(table));
        let out_of_bounds = self.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, index, len);
        let offset = self.ins().ishl_imm_u(index, i64::from(POINTER.bytes().ilog2()));
        let address = self.ins().iadd(base, offset);
        self.guard(out_of_bounds, address)
    }

    pub fn load_element(&mut self, table: u32, index: Value, out_of_bounds: Trap) -> Value {
        let (flags, address) = (self.trapping_flags(Region::Tables, out_of_bounds), self.element_address(table, index));
        self.ins().load(POINTER, flags, address, 0)
    }

    pub fn table_get(&mut self, table: u32) {
        self.unary(|this, index| this.load_element(table, index, Trap::TableOutOfBounds));
        let element = self.peek(0);
        self.references.add_typed(ValType::Ref(self.module.tables[table as usize].element), element);
    }

    pub fn table_set(&mut self, table: u32) {
        let (value, index) = (self.pop(), self.pop());
        let address = self.element_address(table, index);
        let flags = self.trapping_flags(Region::Tables, Trap::TableOutOfBounds);
        if self.settings.exact_traps {
            // Keeps the store before this one from being deleted as dead.
            self.ins().sequence_point();
        }
        self.ins().store(flags, value, address, 0);
    }

    pub fn table_size(&mut self, table: u32) {
        let len = self.table_len(table);
        self.nullary(|this| this.narrow(ir_type(this.module.index_repr(table)), len));
    }

    pub fn ref_as_non_null(&mut self) {
        let reference = self.peek(0);
        self.ins().trapz(reference, trap_codes::encode(Trap::NullReference));
    }
}
