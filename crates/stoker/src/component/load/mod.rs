//! From a component's bytes to its [`Plan`]. `read` has them validated, and `flatten` instantiates them symbolically.

mod boundary;
mod canon;
mod convert;
mod flatten;
mod read;

use std::ops::Range;

use wasmparser::component_types::{ComponentEntityType, SubtypeCx};
use wasmparser::{Encoding, Validator};

use super::plan::Plan;
use crate::Result;

/// Returns the plan, and where each core module is. Of those, only the imports and exports have been validated.
pub(super) fn load(bytes: &[u8]) -> Result<(Plan, Vec<Range<usize>>)> {
    let file = read::component(&mut Validator::new_with_features(read::FEATURES), bytes)?;
    Ok((flatten::flatten(&file)?, file.modules.into_iter().map(|module| module.range).collect()))
}

/// Says why a core module is not of the type that a component imports at a path of names, if it is not.
///
/// Only types from one validator can be compared, and few components import a module. So both are read again.
pub(super) fn module_mismatch(component: &[u8], path: &[&str], module: &[u8]) -> Result<Option<String>> {
    const COMPONENT_VERSION: u16 = 0x0d;

    let mut validator = Validator::new_with_features(read::FEATURES);
    let mut wrap = || {
        validator.version(COMPONENT_VERSION, Encoding::Component, &(0..0))?;
        validator.module_section(&(0..0))?;
        read::module_interface(&mut validator, read::parser(), module)?;
        validator.end(0)
    };
    let given = wrap().map_err(stoker_module::Error::from)?;
    validator.reset();
    let file = read::component(&mut validator, component)?;

    let types = file.root().types.as_ref();
    let import = types.component_item_for_import(path[0]).expect("the path is that of an import").ty;
    let wanted = path[1..].iter().fold(import, |outer, &name| match outer {
        ComponentEntityType::Instance(instance) => types[instance].exports[name].ty,
        _ => unreachable!("only an instance has exports"),
    });
    let module = ComponentEntityType::Module(given.module_at(0));
    let outcome = SubtypeCx::new_with_refs(types, types).component_entity_type(&module, &wanted, 0);
    Ok(outcome.err().map(|error| error.message().replace('\n', ": ")))
}
