//! A plan whose every name has been looked up.

use std::sync::Arc;

use stoker_module::Entity;
use stoker_runtime::HostFunc;

use super::Embedder;
use crate::component::{Component, ResourceType};
use crate::{Module, Result};

/// All that the instances of one component with one set of imports share. Its lists match those of the plan.
pub(crate) struct Linked {
    /// No other in the process has it.
    pub id: u64,
    pub component: Component,
    pub steps: Vec<LinkedStep>,
    pub funcs: Vec<CoreItem>,
    pub memories: Vec<CoreItem>,
    /// Those that the component defines are still abstract.
    pub resources: Vec<ResourceType>,
    pub host_destructors: Vec<Option<HostDestructor>>,
    pub imported_modules: Vec<Module>,
}

pub(crate) struct LinkedStep {
    pub instance: u32,
    pub module: Module,
    pub imports: Vec<CoreItem>,
}

#[derive(Clone)]
pub(crate) enum CoreItem {
    /// Of the core instance that an earlier step made.
    Export(u32, Entity),
    Trampoline(Arc<HostFunc>),
}

#[derive(Clone)]
pub(crate) struct HostDestructor {
    pub run: Arc<Destroy>,
    pub takes_signals: bool,
}

type Destroy = dyn Fn(&mut stoker_runtime::Store, &mut dyn Embedder, u32) -> Result<()> + Send + Sync;
