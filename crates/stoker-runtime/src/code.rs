//! A module's code space: its machine code, entry cells and countdowns, all within reach of a 32-bit displacement.
//!
//! ```text
//!  read-write                       │ read-execute, and writable at a second address
//!  builtins' cells │ function table │ hops │ unoptimised code and thunks … │ optimised code …
//! ```
//!
//! A function's **cell** holds the address of its best code. Its **thunk** is made when something first refers to it:
//!
//! ```text
//!  jmp [cell]          where optimised code calls a function that is not yet optimised
//!  mov eax, function   where the cell points until the first call
//!  jmp first_call
//! ```
//!
//! Code is only ever added, so an address that was once valid stays so for the life of the module.

use std::collections::HashMap;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use stoker_module::{Builtin, CompiledFunction, Entity, ExternType, Module, Routine, Site, Target};
use stoker_profile::Countdowns;

use crate::mapping::{Advice, Mapping, PAGE, READ_WRITE};
use crate::types::TypeIds;
use crate::{Error, TypeRegistry, lock, stubs};

/// Address space for each of the two regions of code. With the function table, the whole stays below 2 GiB.
const REGION_SIZE: usize = 960 << 20;
/// Pages are faulted in ahead of need, by at most this much: one system call is far cheaper than 64 faults.
const MAX_POPULATE: usize = 256 << 10;

/// The builtins, then the stub for a first call. Each has a cell, and a hop that jumps through it.
const FIRST_CALL: usize = Builtin::ALL.len();
const HOP_SIZE: usize = 8;
const TABLE_START: usize = (8 * (FIRST_CALL + 1)).next_multiple_of(64);

const JMP_INDIRECT: [u8; 2] = [0xff, 0x25];
const JMP: u8 = 0xe9;
const MOV_EAX: u8 = 0xb8;
const INT3: u8 = 0xcc;

/// A function's row in the table. Zeroed memory is a valid one.
#[repr(C)]
struct Row {
    cell: AtomicUsize,
    countdowns: Countdowns,
}

/// What a piece of code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeKind {
    /// A function's first code.
    Unoptimized,
    /// Its final code, which other optimised code may call directly.
    Optimized,
    /// Optimised code that is entered at one of its loops.
    Loop,
}

/// The address of installed code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(pub(crate) usize);

/// A module, with room for its machine code. Any number of stores and threads may share it.
pub struct LoadedModule {
    module: Module,
    pub(crate) types: Arc<TypeRegistry>,
    pub(crate) type_ids: TypeIds,
    space: Mapping,
    writable: Mapping,
    code_start: usize,
    state: Mutex<State>,
}

struct State {
    /// Unoptimised, then optimised.
    regions: [Region; 2],
    /// For each defined function, the code offsets of its thunk and of its optimised code, or zero.
    links: Vec<[u32; 2]>,
    /// The displacements of direct calls that go to a function's thunk until it is optimised.
    detours: HashMap<u32, Vec<u32>>,
}

/// Offsets from the start of the code.
struct Region {
    start: usize,
    next: usize,
    populated: usize,
    /// In order of offset, since code is placed in that order.
    sites: Vec<Site>,
}

impl LoadedModule {
    /// Makes room for a module's code. Nothing is compiled.
    pub fn new(module: Module, types: &Arc<TypeRegistry>) -> Result<Self, Error> {
        let functions = module.defined_functions().len();
        let data_size = (TABLE_START + functions * size_of::<Row>()).next_multiple_of(PAGE);
        let map = || {
            let mut space = Mapping::private(data_size + 2 * REGION_SIZE, READ_WRITE)?;
            let writable = Mapping::shared(2 * REGION_SIZE)?;
            space.alias_as_code(space.start() + data_size, &writable)?;
            Ok((space, writable))
        };
        let (space, writable) = map().map_err(Error::allocating("a code space"))?;
        let regions = [0, REGION_SIZE].map(|start| Region { start, next: start, populated: start, sites: Vec::new() });
        let loaded = Self {
            type_ids: types.intern_module(&module),
            types: types.clone(),
            module,
            code_start: space.start() + data_size,
            space,
            writable,
            state: Mutex::new(State { regions, links: vec![[0; 2]; functions], detours: HashMap::new() }),
        };
        loaded.write_hops()?;
        Ok(loaded)
    }

    fn write_hops(&self) -> Result<(), Error> {
        let start = self.allocate(&mut lock(&self.state).regions[0], HOP_SIZE * (FIRST_CALL + 1))?;
        let targets = Builtin::ALL.iter().map(|&builtin| stubs::address(builtin)).chain([stubs::first_call()]);
        for (index, target) in targets.enumerate() {
            let (cell, hop) = (self.space.start() + 8 * index, start + HOP_SIZE * index);
            // SAFETY: the cell is in the writable part of `space`, and `self` is not yet shared.
            unsafe { (cell as *mut usize).write(target) };
            self.write(hop, &JMP_INDIRECT);
            self.write(hop + 2, &self.displacement(hop + 6, cell));
        }
        Ok(())
    }

    /// The module.
    pub fn module(&self) -> &Module {
        &self.module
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
        let cell = self.row(function).cell.load(Acquire);
        // Code is aligned to 16, and the place in a thunk where a cell first points is not.
        cell != 0 && cell.is_multiple_of(16)
    }

    /// Places code. Unless it is for a loop, later calls of the function go to it.
    ///
    /// # Safety
    /// `compiled` must be what one of Stoker's compilers made of this function of this module, for this purpose, with
    /// the settings and no more counter slots than those of every store that instantiates the module.
    pub unsafe fn install(&self, function: u32, compiled: &CompiledFunction, kind: CodeKind) -> Result<Entry, Error> {
        let state = &mut *lock(&self.state);
        let region = &mut state.regions[usize::from(kind != CodeKind::Unoptimized)];
        let start = self.allocate(region, compiled.code.len())?;
        region.sites.extend(compiled.sites.iter().map(|site| Site { code: start as u32 + site.code, ..*site }));
        self.write(start, &compiled.code);

        for relocation in &compiled.relocations {
            let field = start + relocation.at as usize;
            let target = match relocation.target {
                Target::Code(Routine::Function(callee)) if callee == function && kind == CodeKind::Optimized => {
                    self.code_start + start
                }
                Target::Code(Routine::Function(callee)) => self.direct_target(state, callee, field)?,
                Target::Code(Routine::Builtin(builtin)) => self.code_start + HOP_SIZE * builtin as usize,
                Target::Cell(Routine::Function(callee)) => {
                    self.thunk(state, callee)?;
                    self.row(callee).cell.as_ptr() as usize
                }
                Target::Cell(Routine::Builtin(builtin)) => self.space.start() + 8 * builtin as usize,
                Target::Countdown(owner, which) => ptr::from_ref(self.countdowns(owner)) as usize + which.offset(),
            };
            self.write(field, &self.displacement(field, target.wrapping_add_signed(relocation.addend as isize)));
        }

        let entry = self.code_start + start;
        if kind != CodeKind::Loop && state.links[self.defined(function)][1] == 0 {
            self.row(function).cell.store(entry, Release);
            if kind == CodeKind::Optimized {
                self.remove_detours(state, function, start);
            }
        }
        Ok(Entry(entry))
    }

    /// The address of a function's cell, which is ready to be called through.
    pub(crate) fn cell(&self, function: u32) -> Result<usize, Error> {
        let cell = &self.row(function).cell;
        if cell.load(Acquire) == 0 {
            self.thunk(&mut lock(&self.state), function)?;
        }
        Ok(cell.as_ptr() as usize)
    }

    /// Where a call of the function goes now.
    pub(crate) fn best_code(&self, function: u32) -> usize {
        self.row(function).cell.load(Acquire)
    }

    pub(crate) fn contains(&self, pc: usize) -> bool {
        (self.code_start..self.space.end()).contains(&pc)
    }

    pub(crate) fn is_optimized_at(&self, pc: usize) -> bool {
        pc >= self.code_start + REGION_SIZE
    }

    /// The site at an address in this module's code.
    pub(crate) fn site(&self, address: usize) -> Option<Site> {
        let offset = address - self.code_start;
        let sites = &lock(&self.state).regions[offset / REGION_SIZE].sites;
        let found = sites.binary_search_by_key(&(offset as u32), |site| site.code).ok()?;
        Some(sites[found])
    }

    fn defined(&self, function: u32) -> usize {
        assert!(self.module.defined_functions().contains(&function), "function {function} has no body");
        (function - self.module.imported.functions) as usize
    }

    fn row(&self, function: u32) -> &Row {
        // SAFETY: `space` begins with a zeroed row for each defined function, and a row is all atomics.
        unsafe { &*((self.space.start() + TABLE_START) as *const Row).add(self.defined(function)) }
    }

    fn allocate(&self, region: &mut Region, len: usize) -> Result<usize, Error> {
        let (start, end, limit) = (region.next, (region.next + len).next_multiple_of(16), region.start + REGION_SIZE);
        if end > limit {
            return Err(Error::CodeSpaceFull);
        }
        if end > region.populated {
            let ahead = (end + ((start - region.start) / 2).min(MAX_POPULATE)).next_multiple_of(PAGE).min(limit);
            let pages = |base: usize| base + region.populated..base + ahead;
            self.writable.advise(pages(self.writable.start()), Advice::PopulateForWriting);
            self.space.advise(pages(self.code_start), Advice::PopulateForReading);
            region.populated = ahead;
        }
        region.next = end;
        Ok(start)
    }

    /// Writes code that nothing can reach yet.
    fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= 2 * REGION_SIZE);
        // SAFETY: the range is within `writable`, and `allocate` gave it to this caller alone.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), (self.writable.start() + offset) as *mut u8, bytes.len()) };
    }

    /// Rewrites code that another thread may be running, if the bytes lie in one aligned word. A processor fetches such
    /// a word whole, and both the old and the new instruction are right, so it does not matter which it sees.
    fn patch(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the word is aligned and within `writable`, and the caller holds the lock that all writers take.
        let word = unsafe { AtomicU64::from_ptr((self.writable.start() + (offset & !7)) as *mut u64) };
        let mut patched = word.load(Relaxed).to_le_bytes();
        if let Some(part) = patched.get_mut(offset % 8..offset % 8 + bytes.len()) {
            part.copy_from_slice(bytes);
            word.store(u64::from_le_bytes(patched), Release);
        }
    }

    fn displacement(&self, from_offset: usize, to_address: usize) -> [u8; 4] {
        (to_address.wrapping_sub(self.code_start + from_offset) as u32).to_le_bytes()
    }

    fn thunk(&self, state: &mut State, function: u32) -> Result<usize, Error> {
        let link = &mut state.links[self.defined(function)][0];
        if *link == 0 {
            let (start, cell) = (self.allocate(&mut state.regions[0], 16)?, &self.row(function).cell);
            let mut thunk = [INT3; 16];
            thunk[..2].copy_from_slice(&JMP_INDIRECT);
            thunk[2..6].copy_from_slice(&self.displacement(start + 6, cell.as_ptr() as usize));
            thunk[6] = MOV_EAX;
            thunk[7..11].copy_from_slice(&function.to_le_bytes());
            thunk[11] = JMP;
            thunk[12..].copy_from_slice(&self.displacement(start + 16, self.code_start + HOP_SIZE * FIRST_CALL));
            self.write(start, &thunk);
            if cell.load(Relaxed) == 0 {
                cell.store(self.code_start + start + 6, Release);
            }
            *link = start as u32;
        }
        Ok(*link as usize)
    }

    fn direct_target(&self, state: &mut State, callee: u32, field: usize) -> Result<usize, Error> {
        Ok(self.code_start
            + match state.links[self.defined(callee)][1] {
                0 => {
                    state.detours.entry(callee).or_default().push(field as u32);
                    self.thunk(state, callee)?
                }
                optimized => optimized as usize,
            })
    }

    /// Points direct calls at a function's optimised code. Those that cannot be patched take one more direct jump.
    fn remove_detours(&self, state: &mut State, function: u32, start: usize) {
        let [thunk, optimized] = &mut state.links[self.defined(function)];
        *optimized = start as u32;
        let Some(fields) = state.detours.remove(&function) else { return };
        let [a, b, c, d] = self.displacement(*thunk as usize + 5, self.code_start + start);
        self.patch(*thunk as usize, &[JMP, a, b, c, d]);
        for field in fields {
            self.patch(field as usize, &self.displacement(field as usize + 4, self.code_start + start));
        }
    }
}
