//! The outermost component's imports and exports, which are all that the host sees of it.

use stoker_module::Result;
use wasmparser::component_types::{ComponentAnyTypeId, ComponentEntityType, ResourceId};

use super::flatten::{Flattener, Frame, Item, Items};
use super::read::{Definition, Statement};
use crate::component::names::Names;
use crate::component::plan::{Export, FuncDef, ModuleDef, ResourceDef};
use crate::component::types::{ComponentInstance, ComponentItem};

impl<'a> Flattener<'a> {
    /// Numbers what the host is to supply for an import.
    pub fn import(&mut self, frame: &mut Frame<'a>, ty: ComponentEntityType) -> Result<Item> {
        let next = |count: &mut u32| std::mem::replace(count, *count + 1);
        Ok(match ty {
            ComponentEntityType::Func(_) => Item::Func(FuncDef::Imported(next(&mut self.imported_funcs))),
            ComponentEntityType::Module(_) => Item::Module(ModuleDef::Imported(next(&mut self.imported_modules))),
            ComponentEntityType::Component(_) => Item::Component(None),
            ComponentEntityType::Instance(id) => {
                let exports = frame.types.instance_exports(id)?.map(|(name, ty)| Ok((name, self.import(frame, ty)?)));
                let exports = exports.collect::<Result<_>>()?;
                self.add_instance(exports)?
            }
            // One that is known already is only being given another name.
            ComponentEntityType::Type { created: ComponentAnyTypeId::Resource(id), .. } => {
                let known = frame.types.resources.get(&id.resource()).copied();
                Item::Resource(known.unwrap_or_else(|| self.add_resource(frame, id.resource(), ResourceDef::Imported)))
            }
            ComponentEntityType::Type { .. } | ComponentEntityType::Value(_) => Item::Type,
        })
    }

    pub fn add_resource(&mut self, frame: &mut Frame<'a>, id: ResourceId, def: ResourceDef) -> u32 {
        let index = self.plan.resources.len() as u32;
        self.plan.resources.push(def);
        frame.types.resources.insert(id, index);
        index
    }

    /// Gives the plan the types of the imports and the exports, and an index for each export.
    pub fn describe(&mut self, frame: &mut Frame<'a>, root: &Definition<'a>, items: &Items<'a>) -> Result<()> {
        let (mut imports, mut exports) = (Vec::new(), Vec::new());
        for statement in &root.statements {
            match statement {
                Statement::Import(it) => imports.push((it.name.name.into(), frame.types.item(root.import_type(it))?)),
                Statement::Export(it) => exports.push((it.name.name.into(), frame.types.item(root.export_type(it))?)),
                _ => {}
            }
        }
        let exports = ComponentInstance(exports.into());
        self.plan.export_names = number_exports(&mut self.plan.exported, &self.instances, &exports, items);
        (self.plan.imports, self.plan.exports) = (ComponentInstance(imports.into()), exports);
        Ok(())
    }
}

/// Adds each export to `exported`. An instance may have more than its type shows, and the rest stays hidden.
fn number_exports(
    exported: &mut Vec<(ComponentItem, Export)>,
    instances: &[Items<'_>],
    ty: &ComponentInstance,
    items: &Items<'_>,
) -> Names<u32> {
    let number = |(name, ty): (&str, &ComponentItem)| {
        let export = match (ty, &items[name]) {
            (ComponentItem::ComponentInstance(ty), Item::Instance(index)) => {
                Export::Instance(number_exports(exported, instances, ty, &instances[*index]))
            }
            (_, Item::Func(func)) => Export::Func(func.clone()),
            (_, Item::Module(module)) => Export::Module(*module),
            _ => Export::Other,
        };
        exported.push((ty.clone(), export));
        (name.into(), exported.len() as u32 - 1)
    };
    ty.exports().map(number).collect()
}
