//! A loaded component, and the names of its exports.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::plan::{Export, Plan};
use super::types::ComponentItem;
use super::{load, names};
use crate::{Binary, Engine, Error, ErrorKind, Module, Result};

/// A component, and the code that has been compiled for it so far. Clones are cheap, and any thread may use one.
#[derive(Clone)]
pub struct Component(Arc<Inner>);

struct Inner {
    binary: Binary,
    modules: Vec<Module>,
    plan: Plan,
}

/// An export that has been looked up, for every instance of one [`Component`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ComponentExportIndex {
    component: u64,
    pub(super) index: u32,
}

impl Component {
    /// Loads a component from its binary or text format. Nothing is compiled until it is called.
    pub fn new(engine: &Engine, bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::from_read(engine, Binary::new(bytes.as_ref().to_vec())?)
    }

    /// Loads a component from its binary format only.
    pub fn from_binary(engine: &Engine, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::from_read(engine, Binary::from_binary(bytes.into()))
    }

    /// Loads a component from a file in either format. It is read whole, so the file may then change or go. An error does
    /// not repeat the path.
    pub fn from_file(engine: &Engine, path: impl AsRef<Path>) -> Result<Self> {
        Self::from_read(engine, Binary::read(engine, path.as_ref())?)
    }

    /// The same component, from the same file, in another engine.
    pub fn for_engine(&self, engine: &Engine) -> Result<Self> {
        Self::from_read(engine, self.0.binary.clone())
    }

    /// For the `stoker` command, which reads a file before it knows what is in it.
    #[doc(hidden)]
    pub fn from_read(engine: &Engine, binary: Binary) -> Result<Self> {
        let (plan, ranges) = load::load(binary.bytes())?;
        let modules = ranges.into_iter().map(|range| load_module(engine, &binary, range)).collect::<Result<_>>()?;
        let component = Self(Arc::new(Inner { binary, modules, plan }));
        component.note_links();
        Ok(component)
    }

    #[inline]
    pub(super) fn plan(&self) -> &Plan {
        &self.0.plan
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> Option<&Path> {
        self.0.binary.path()
    }

    /// Its binary encoding. Under [`Config::skip_dwarf`](crate::Config::skip_dwarf), DWARF may have been left as zeros.
    pub fn bytes(&self) -> &[u8] {
        self.0.binary.bytes()
    }

    /// Each core module in it, those of nested components included, in the order of the file. They share its bytes.
    pub fn modules(&self) -> &[Module] {
        &self.0.modules
    }

    /// Each import's name and type, in order.
    pub fn imports(&self) -> impl ExactSizeIterator<Item = (&str, &ComponentItem)> {
        self.plan().imports.exports()
    }

    /// Each export's name and type, in order.
    pub fn exports(&self) -> impl ExactSizeIterator<Item = (&str, &ComponentItem)> {
        self.plan().exports.exports()
    }

    /// Looks up one of its exports, or one of an instance that it exports.
    ///
    /// A name with a version finds that version, or else the newest that is compatible.
    pub fn get_export_index(
        &self,
        instance: Option<&ComponentExportIndex>,
        name: &str,
    ) -> Option<ComponentExportIndex> {
        let names = match instance.map(|instance| self.export(instance)) {
            None => &self.plan().export_names,
            Some(Some((_, Export::Instance(names)))) => names,
            Some(_) => return None,
        };
        Some(ComponentExportIndex { component: self.plan().id, index: *names::find(names, name)?.1 })
    }

    /// The same, with the export's type.
    pub fn get_export(
        &self,
        instance: Option<&ComponentExportIndex>,
        name: &str,
    ) -> Option<(ComponentItem, ComponentExportIndex)> {
        let index = self.get_export_index(instance, name)?;
        Some((self.export(index)?.0.clone(), index))
    }

    pub(super) fn export(&self, name: impl ExportLookup) -> Option<&(ComponentItem, Export)> {
        Some(&self.plan().exported[name.lookup(self)?.index as usize])
    }
}

/// The offset in an error is from the start of the module, so it must say where that is.
fn load_module(engine: &Engine, component: &Binary, range: Range<usize>) -> Result<Module> {
    let start = range.start;
    Module::in_component(engine, component, range).map_err(|error| match (error.kind(), error.unsupported_feature()) {
        (ErrorKind::Module, None) => {
            Error::new(ErrorKind::Module, format!("in the core module at offset {start:#x}: {error}"))
        }
        _ => error,
    })
}

impl fmt::Debug for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Component").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// What names an export: a string, or a [`ComponentExportIndex`].
pub trait ExportLookup: fmt::Debug {
    /// Its index in a component, if that has it.
    fn lookup(&self, component: &Component) -> Option<ComponentExportIndex>;
}

impl ExportLookup for str {
    fn lookup(&self, component: &Component) -> Option<ComponentExportIndex> {
        component.get_export_index(None, self)
    }
}

impl ExportLookup for String {
    fn lookup(&self, component: &Component) -> Option<ComponentExportIndex> {
        self.as_str().lookup(component)
    }
}

impl ExportLookup for ComponentExportIndex {
    fn lookup(&self, component: &Component) -> Option<ComponentExportIndex> {
        Some(*self).filter(|index| index.component == component.plan().id)
    }
}

impl<T: ExportLookup + ?Sized> ExportLookup for &T {
    fn lookup(&self, component: &Component) -> Option<ComponentExportIndex> {
        T::lookup(self, component)
    }
}
