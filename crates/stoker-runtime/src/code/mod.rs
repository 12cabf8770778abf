//! A module's code space: its machine code, entry cells, countdowns and method profiles, all within reach of a 32-bit
//! displacement.
//!
//! ```text
//!  read-write                                       │ read-execute, and writable at a second address
//!  builtins' cells │ function table │ profile slots │ hops │ unoptimised code and thunks … │ optimised code …
//! ```

mod evict;
mod link;
mod region;

use std::collections::HashMap;
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;
use stoker_abi::layout::ContextLayout;
use stoker_abi::{Builtin, FrameTables, Inlined, OPTIMIZED_ALIGNMENT, Safepoint, Trap};
use stoker_module::{Entity, ExternType, Module};
use stoker_profile::Countdowns;

use self::evict::Evictions;
pub(crate) use self::evict::User;
use self::region::{Body, Region};
use crate::mapping::{Mapping, PAGE, READ_WRITE};
use crate::template::LazyTemplate;
use crate::types::TypeIds;
use crate::{Error, TypeRegistry, lock};

/// Address space for each of the two regions of code. With the data, the whole stays below 2 GiB.
const REGION_SIZE: usize = 896 << 20;
const PROFILE_SLOTS: u32 = 32 << 20;

/// The builtins, then the stub for a first call. Each has a cell, and a hop that jumps through it.
const FIRST_CALL: usize = Builtin::ALL.len();
const TABLE_START: usize = (8 * (FIRST_CALL + 1)).next_multiple_of(64);

/// A function's row in the table. Zeroed memory is a valid one.
#[repr(C)]
struct Row {
    /// The address of the code that calls should go to.
    cell: AtomicUsize,
    countdowns: Countdowns,
}

/// What a piece of code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CodeKind {
    /// A function's first code, from the baseline compiler.
    Baseline,
    /// The same with more probes. A frame can move between the two at any loop.
    Profiled,
    /// A function's first code, from Cranelift.
    Portable,
    /// Its best code, which other optimised code may call directly.
    Optimized,
    /// Optimised code that is entered at the loop with this offset.
    Loop(u32),
}

impl CodeKind {
    /// Whether it came from the optimiser.
    pub fn is_optimized(self) -> bool {
        matches!(self, Self::Optimized | Self::Loop(_))
    }
}

/// What is known of a place in machine code where a frame can be seen.
pub(crate) struct Place {
    /// The offset of the instruction under way in each function that is inlined there, and lastly in the outer one.
    pub positions: SmallVec<[u32; 4]>,
    pub trap: Option<Trap>,
}

/// A module, with room for its machine code. Any number of stores and threads may share it.
pub struct LoadedModule {
    module: Module,
    layout: ContextLayout,
    pub(crate) types: Arc<TypeRegistry>,
    pub(crate) type_ids: TypeIds,
    pub(crate) template: LazyTemplate,
    space: Mapping,
    writable: Mapping,
    profiles_start: usize,
    next_profile_slot: AtomicU32,
    code_start: usize,
    /// Present if code may be evicted.
    evictions: Option<Evictions>,
    state: Mutex<State>,
}

struct State {
    /// Unoptimised, then optimised.
    regions: [Region; 2],
    /// For each defined function, the code offsets of its [`THUNK`], its [`OPTIMIZED`] code and its [`NEWEST`] body, or
    /// zero. Arrays of integers are allocated zeroed, so a large module touches few of their pages.
    links: Vec<[u32; 3]>,
    /// The displacements of the direct calls of each function that may yet get better code.
    detours: HashMap<u32, Vec<u32>>,
}

const THUNK: usize = 0;
const OPTIMIZED: usize = 1;
const NEWEST: usize = 2;

impl State {
    fn region(&mut self, offset: u32) -> &mut Region {
        &mut self.regions[offset as usize / REGION_SIZE]
    }

    /// A function's bodies, the newest first.
    fn bodies(&self, defined: usize) -> impl Iterator<Item = &Body> {
        let at = |offset: u32| self.regions[offset as usize / REGION_SIZE].body_at(offset);
        std::iter::successors(at(self.links[defined][NEWEST]), move |body| at(body.previous))
    }
}

impl LoadedModule {
    /// Makes room for a module's code. Nothing is compiled. Code that is `evictable` makes no direct calls.
    pub fn new(module: Module, types: &Arc<TypeRegistry>, evictable: bool) -> Result<Self, Error> {
        let functions = module.defined_functions().len();
        let table_size = TABLE_START + functions * size_of::<Row>();
        let data_size = (table_size + PROFILE_SLOTS as usize * size_of::<u32>()).next_multiple_of(PAGE);
        let map = || {
            let mut space = Mapping::private(data_size + 2 * REGION_SIZE, READ_WRITE)?;
            let writable = Mapping::shared(2 * REGION_SIZE)?;
            space.alias_as_code(space.start() + data_size, &writable)?;
            Ok((space, writable))
        };
        let (space, writable) = map().map_err(Error::allocating("a code space"))?;
        let regions = [(0, 16), (REGION_SIZE, OPTIMIZED_ALIGNMENT as usize)]
            .map(|(start, alignment)| Region::new(start..start + REGION_SIZE, alignment));
        let loaded = Self {
            type_ids: types.intern_module(&module),
            types: types.clone(),
            template: LazyTemplate::default(),
            layout: ContextLayout::new(&module),
            module,
            profiles_start: space.start() + table_size,
            next_profile_slot: AtomicU32::new(0),
            code_start: space.start() + data_size,
            space,
            writable,
            evictions: evictable.then(Evictions::default),
            state: Mutex::new(State { regions, links: vec![[0; 3]; functions], detours: HashMap::new() }),
        };
        loaded.write_hops()?;
        Ok(loaded)
    }

    /// The module.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Where its instances keep their state.
    pub fn layout(&self) -> &ContextLayout {
        &self.layout
    }

    /// The type of an import or export, with references numbered as in the engine's registry.
    pub fn entity_type(&self, entity: Entity) -> ExternType {
        self.type_ids.entity(self.module.entity_type(entity))
    }

    /// A defined function's countdowns.
    pub fn countdowns(&self, function: u32) -> &Countdowns {
        &self.row(function).countdowns
    }

    /// Whether a defined function has code.
    pub fn is_compiled(&self, function: u32) -> bool {
        let cell = self.best_code(function);
        // Code is aligned to 16, and the place in a thunk where a cell first points is not.
        cell != 0 && cell.is_multiple_of(16)
    }

    /// Sets aside zeroed slots for a method profile, and returns the index of the first, if there is room.
    pub fn allocate_profile(&self, slots: u32) -> Option<u32> {
        let fits = |next: u32| next.checked_add(slots).filter(|&end| end <= PROFILE_SLOTS);
        self.next_profile_slot.fetch_update(Relaxed, Relaxed, fits).ok()
    }

    /// The profile slots from `first` on.
    pub fn profile_slots(&self, first: u32) -> &[AtomicU32] {
        // SAFETY: `space` has so many zeroed slots at that address, which is aligned as a row is.
        let all = unsafe { slice::from_raw_parts(self.profiles_start as *const AtomicU32, PROFILE_SLOTS as usize) };
        &all[first as usize..]
    }

    /// How many bytes of the code space are in use, evicted code that is not yet free included.
    pub fn code_size(&self) -> usize {
        lock(&self.state).regions.iter().map(Region::used).sum()
    }

    /// Where a call of the function goes now.
    pub(crate) fn best_code(&self, function: u32) -> usize {
        self.row(function).cell.load(Acquire)
    }

    /// The address of the optimised code for a loop.
    pub(crate) fn loop_entry(&self, function: u32, offset: u32) -> Option<usize> {
        let state = lock(&self.state);
        let body = state.bodies(self.defined(function)).find(|body| body.kind == CodeKind::Loop(offset))?;
        Some(self.addresses(body).start)
    }

    /// Where a frame that waits at `pc` for a loop's expiry should go on, so as to be in its function's present code.
    pub(crate) fn rejoin(&self, function: u32, offset: u32, pc: usize) -> usize {
        let state = lock(&self.state);
        let baseline_at = |address: usize| {
            let mut bodies = state.bodies(self.defined(function));
            bodies.find(|body| {
                matches!(body.kind, CodeKind::Baseline | CodeKind::Profiled) && self.addresses(body).contains(&address)
            })
        };
        let target = baseline_at(pc).and(baseline_at(self.best_code(function)));
        let found = target.and_then(|body| Some(body.start + body.loop_expiries.iter().find(|it| it.0 == offset)?.1));
        found.map_or(pc, |code| self.code_start + code as usize)
    }

    pub(crate) fn contains(&self, pc: usize) -> bool {
        (self.code_start..self.space.end()).contains(&pc)
    }

    pub(crate) fn is_optimized_at(&self, pc: usize) -> bool {
        pc >= self.code_start + REGION_SIZE
    }

    /// The site at an address in this module's code.
    pub(crate) fn site(&self, address: usize) -> Option<Place> {
        let offset = (address - self.code_start) as u32;
        let mut state = lock(&self.state);
        let body = state.region(offset).body_at(offset)?;
        let site = body.sites[body.sites.binary_search_by_key(&(offset - body.start), |site| site.code).ok()?];
        let positions = Inlined::expand(&body.inlined, site.position).collect();
        Some(Place { positions, trap: site.trap })
    }

    /// Shows `visit` the safepoint that a call returns to, if it is one, and the address that its offsets are from.
    pub(crate) fn at_safepoint<R>(
        &self,
        pc: usize,
        visit: impl FnOnce(&FrameTables, Safepoint, usize) -> R,
    ) -> Option<R> {
        let offset = (pc - self.code_start) as u32;
        let mut state = lock(&self.state);
        let body = state.region(offset - 1).body_at(offset - 1)?;
        let tables = body.frames.as_deref()?;
        Some(visit(tables, tables.safepoint(offset - body.start)?, self.code_start + body.start as usize))
    }

    fn addresses(&self, body: &Body) -> Range<usize> {
        self.code_start + body.start as usize..self.code_start + (body.start + body.len) as usize
    }

    fn defined(&self, function: u32) -> usize {
        assert!(self.module.defined_functions().contains(&function), "function {function} has no body");
        (function - self.module.imported.functions) as usize
    }

    fn row(&self, function: u32) -> &Row {
        // SAFETY: `space` begins with a zeroed row for each defined function, and a row is all atomics.
        unsafe { &*((self.space.start() + TABLE_START) as *const Row).add(self.defined(function)) }
    }
}
