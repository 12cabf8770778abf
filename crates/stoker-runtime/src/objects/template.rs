//! What makes a module's second and later instances cheap.
//!
//! A command has one instance, and the quickest start for that is to copy its data into huge pages. A service has many,
//! each of which touches little. So the second instantiation makes a **template**: an [`Image`] of the memory, the
//! function references that the active element segments need, the shape of each of those, and a few **spare**
//! reservations that earlier instances have left.
//!
//! A spare is wiped but for its function references. Those name only the module's code and the context's own address,
//! so they are right for the next instance too, and filling a table is one addition for each element. It also keeps the
//! counts of missed guards and cold calls, which a short-lived instance would never have enough of by itself.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use stoker_abi::layout::FuncRef;
use stoker_module::{ConstExpr, ConstOp};

use super::LoadedModule;
use super::image::Image;
use super::reservation::Reservation;
use super::segments::is_plain;
use crate::{lock, sys};

/// How many spares a process keeps. Each holds 8 GiB of address space, which all engines draw on, so the count is global.
const MAX_SPARES: usize = 256;
/// They take at most an eighth of it, which matters where an address has 39 or 42 bits.
const ADDRESSES_PER_SPARE: usize = 64 << 30;
static SPARES: AtomicUsize = AtomicUsize::new(0);

/// A module's template, once it has one.
#[derive(Default)]
pub(crate) struct LazyTemplate {
    was_instantiated: AtomicBool,
    template: OnceLock<Arc<Template>>,
}

impl LazyTemplate {
    /// The template for a new instance, unless that is the module's first.
    pub fn for_instance(&self, code: &LoadedModule) -> Option<Arc<Template>> {
        let is_later = self.was_instantiated.load(Relaxed) || self.was_instantiated.swap(true, Relaxed);
        is_later.then(|| self.template.get_or_init(|| Arc::new(Template::new(code))).clone())
    }
}

pub(crate) struct Template {
    pub image: Option<Image>,
    /// Those references, in order of index, without their context.
    pub func_refs: Box<[FuncRef]>,
    /// The shape of each element segment that makes no object.
    pub shapes: Box<[Option<Shape>]>,
    /// Those that have kept their pages are at the back.
    spares: Mutex<VecDeque<Reservation>>,
}

/// An element segment's references, relative to a context.
pub(crate) struct Shape {
    /// For each function that the module defines, the offset of its reference. For any other item, zero.
    pub offsets: Box<[i32]>,
    /// The places of those other items.
    pub others: Box<[usize]>,
}

impl Template {
    fn new(code: &LoadedModule) -> Self {
        let module = code.module();
        let defined = |item: &ConstExpr| match item.ops() {
            &[ConstOp::Func(index)] if index >= module.imported.functions => Some(index),
            _ => None,
        };
        let active = module.elements.iter().filter(|segment| segment.active.is_some());
        let functions: BTreeSet<u32> = active.flat_map(|segment| &segment.items).filter_map(defined).collect();
        let func_refs = functions.into_iter().map(|index| code.func_ref(index, 0)).collect();

        let offset = |item| defined(item).map_or(0, |index| code.layout().func_ref(index));
        let shapes = module.elements.iter().map(|segment| {
            let offsets: Box<[i32]> = segment.items.iter().map(offset).collect();
            let others = (0..offsets.len()).filter(|&place| offsets[place] == 0).collect();
            is_plain(&segment.items).then_some(Shape { offsets, others })
        });
        Self { image: Image::new(module, code.layout()), func_refs, shapes: shapes.collect(), spares: Mutex::default() }
    }

    /// A reservation that has the template's function references already.
    pub fn take_spare(&self) -> Option<Reservation> {
        let mut spare = lock(&self.spares).pop_back()?;
        spare.wear.kept = None;
        SPARES.fetch_sub(1, Relaxed);
        Some(spare)
    }

    /// Keeps a reservation if there is room, and `wipe` succeeds.
    pub fn offer_spare(&self, mut spare: Reservation, wipe: impl FnOnce(&mut Reservation) -> bool) {
        if SPARES.fetch_add(1, Relaxed) >= MAX_SPARES.min(sys::address_space() / ADDRESSES_PER_SPARE)
            || !wipe(&mut spare)
        {
            SPARES.fetch_sub(1, Relaxed);
        } else if spare.wear.kept.is_some() {
            lock(&self.spares).push_back(spare);
        } else {
            lock(&self.spares).push_front(spare);
        }
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        SPARES.fetch_sub(lock(&self.spares).len(), Relaxed);
    }
}
