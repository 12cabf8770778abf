//! From the validator's types to ours. Each instance of a component has its own, since it has its own resources.
//!
//! The validator limits a type to a depth of 100, which bounds every walk of one here and in the ABI.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use stoker_module::{Error, Result};
use wasmparser::PrimitiveValType as Primitive;
use wasmparser::component_types::{
    ComponentAnyTypeId, ComponentDefinedType as Defined, ComponentDefinedTypeId, ComponentEntityType,
    ComponentFuncTypeId, ComponentInstanceTypeId, ComponentValType, ResourceId,
};
use wasmparser::names::KebabString;
use wasmparser::types::TypesRef;

use crate::component::types::{ComponentFunc, ComponentInstance, ComponentItem, ResourceType, Type};

/// How many more bytes of definitions and types may be expanded. A small file can ask for exponentially many.
pub(super) struct Budget(Cell<usize>);

impl Budget {
    const MEBIBYTES: usize = 8;

    pub fn new() -> Self {
        Self(Cell::new(Self::MEBIBYTES << 20))
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        let exceeded = || {
            let limit = Self::MEBIBYTES;
            Error::limit(format!("a component's definitions, counted for each instance, may not pass {limit} MiB"), 0)
        };
        self.0.set(self.0.get().checked_sub(bytes).ok_or_else(exceeded)?);
        Ok(())
    }
}

pub(super) struct Converter<'a> {
    pub types: TypesRef<'a>,
    /// Which of the plan's resources each of the validator's stands for.
    pub resources: HashMap<ResourceId, u32>,
    component: u64,
    budget: &'a Budget,
    values: HashMap<ComponentDefinedTypeId, Type>,
    funcs: HashMap<ComponentFuncTypeId, ComponentFunc>,
}

impl<'a> Converter<'a> {
    pub fn new(types: TypesRef<'a>, component: u64, budget: &'a Budget) -> Self {
        Self { types, resources: HashMap::new(), component, budget, values: HashMap::new(), funcs: HashMap::new() }
    }

    pub fn resource(&self, id: ResourceId) -> Result<u32> {
        let unbound =
            || Error::invalid("a type names a resource that is neither imported nor defined", 0).of_component();
        self.resources.get(&id).copied().ok_or_else(unbound)
    }

    pub fn instance_exports(
        &self,
        id: ComponentInstanceTypeId,
    ) -> Result<impl Iterator<Item = (&'a str, ComponentEntityType)> + use<'a>> {
        let exports = &self.types.get(id).expect("the id is this validator's").exports;
        self.budget.spend(exports.keys().map(|name| 1 + name.len()).sum())?;
        Ok(exports.iter().map(|(name, item)| (name.as_str(), item.ty)))
    }

    pub fn item(&mut self, ty: ComponentEntityType) -> Result<ComponentItem> {
        Ok(match ty {
            ComponentEntityType::Func(id) => ComponentItem::ComponentFunc(self.func(id)?),
            ComponentEntityType::Instance(id) => {
                let exports = self.instance_exports(id)?.map(|(name, ty)| Ok((name.into(), self.item(ty)?)));
                ComponentItem::ComponentInstance(ComponentInstance(exports.collect::<Result<_>>()?))
            }
            ComponentEntityType::Type { created: ComponentAnyTypeId::Resource(id), .. } => {
                ComponentItem::Resource(self.resource_type(id.resource())?)
            }
            ComponentEntityType::Type { created: ComponentAnyTypeId::Defined(id), .. } => {
                ComponentItem::Type(self.value(ComponentValType::Type(id))?)
            }
            ComponentEntityType::Module(_) => ComponentItem::Module,
            ComponentEntityType::Component(_) => ComponentItem::Component,
            ComponentEntityType::Type { .. } | ComponentEntityType::Value(_) => ComponentItem::Other,
        })
    }

    pub fn func(&mut self, id: ComponentFuncTypeId) -> Result<ComponentFunc> {
        if let Some(known) = self.funcs.get(&id) {
            return Ok(known.clone());
        }
        let types = self.types;
        let names = self.names(types[id].params.iter().map(|param| &param.0))?;
        let params = self.members(types[id].params.iter().map(|param| Some(param.1)))?;
        let func = ComponentFunc::new(names, params, types[id].result.map(|ty| self.value(ty)).transpose()?);
        self.funcs.insert(id, func.clone());
        Ok(func)
    }

    fn resource_type(&self, id: ResourceId) -> Result<ResourceType> {
        Ok(ResourceType::new_abstract(self.component, self.resource(id)?))
    }

    fn names<'n>(&self, names: impl Iterator<Item = &'n KebabString>) -> Result<Arc<[Box<str>]>> {
        names.map(|name| self.budget.spend(name.len()).map(|()| name.as_str().into())).collect()
    }

    fn members(&mut self, types: impl IntoIterator<Item = Option<ComponentValType>>) -> Result<Vec<Type>> {
        let mut unit = None;
        let member = |ty: Option<ComponentValType>| {
            self.budget.spend(1)?;
            match ty {
                Some(ty) => self.value(ty),
                None => Ok(unit.get_or_insert_with(|| Type::tuple(Arc::default(), Vec::new())).clone()),
            }
        };
        types.into_iter().map(member).collect()
    }

    fn value(&mut self, ty: ComponentValType) -> Result<Type> {
        let id = match ty {
            ComponentValType::Primitive(ty) => return Ok(primitive(ty)),
            ComponentValType::Type(id) => id,
        };
        if let Some(known) = self.values.get(&id) {
            return Ok(known.clone());
        }
        let (types, unnamed) = (self.types, Arc::default());
        let ty = match &types[id] {
            Defined::Primitive(ty) => primitive(*ty),
            Defined::List { element, .. } => Type::list(unnamed, self.members([Some(*element)])?),
            Defined::Record(it) => {
                Type::record(self.names(it.fields.keys())?, self.members(it.fields.values().copied().map(Some))?)
            }
            Defined::Tuple(it) => Type::tuple(unnamed, self.members(it.types.iter().copied().map(Some))?),
            Defined::Variant(it) => {
                Type::variant(self.names(it.cases.keys())?, self.members(it.cases.values().map(|case| case.ty))?)
            }
            Defined::Enum(names) => Type::enumeration(self.names(names.iter())?, Vec::new()),
            Defined::Option { ty, .. } => Type::option(unnamed, self.members([None, Some(*ty)])?),
            Defined::Result { ok, err, .. } => Type::result(unnamed, self.members([*ok, *err])?),
            Defined::Flags(names) => Type::flags(self.names(names.iter())?, Vec::new()),
            Defined::Own(id) => Type::Own(self.resource_type(id.resource())?),
            Defined::Borrow(id) => Type::Borrow(self.resource_type(id.resource())?),
            Defined::Map { .. } | Defined::FixedLengthList { .. } | Defined::Future { .. } | Defined::Stream { .. } => {
                unreachable!("the validator refuses the types of later features")
            }
        };
        self.values.insert(id, ty.clone());
        Ok(ty)
    }
}

fn primitive(ty: Primitive) -> Type {
    match ty {
        Primitive::Bool => Type::Bool,
        Primitive::S8 => Type::S8,
        Primitive::U8 => Type::U8,
        Primitive::S16 => Type::S16,
        Primitive::U16 => Type::U16,
        Primitive::S32 => Type::S32,
        Primitive::U32 => Type::U32,
        Primitive::S64 => Type::S64,
        Primitive::U64 => Type::U64,
        Primitive::F32 => Type::Float32,
        Primitive::F64 => Type::Float64,
        Primitive::Char => Type::Char,
        Primitive::String => Type::String,
        Primitive::ErrorContext => unreachable!("the validator refuses the types of later features"),
    }
}
