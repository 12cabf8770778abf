//! What to call a function.

use std::collections::HashMap;

use wasmparser::{BinaryReader, Name, NameSectionReader};

use crate::{Entity, Module};

/// The names that a module gives its functions, as they are written there.
pub(crate) struct Names(HashMap<u32, Box<str>>);

impl Names {
    fn read(module: &Module) -> Self {
        let mut names = HashMap::new();
        let imports = module.imports.iter().map(|import| (import.entity, &import.name));
        for (entity, name) in module.exports.iter().rev().map(|export| (export.entity, &export.name)).chain(imports) {
            if let Entity::Func(index) = entity {
                names.insert(index, name.as_str().into());
            }
        }

        // A custom section never makes a module invalid, so a damaged one is read as far as it goes.
        let range = module.name_section.clone().unwrap_or_default();
        let section = NameSectionReader::new(BinaryReader::new(&module.bytes()[range], 0));
        for subsection in section.map_while(Result::ok) {
            if let Name::Function(map) = subsection {
                names.extend(map.into_iter().map_while(Result::ok).map(|naming| (naming.index, naming.name.into())));
            }
        }
        Self(names)
    }
}

impl Module {
    /// A function's name: from the name section, else its import or first export, else `func[N]`.
    ///
    /// Rust and C++ symbols are demangled. The text is the module's, so it may hold any character.
    pub fn function_name(&self, function: u32) -> String {
        match self.names.get_or_init(|| Names::read(self)).0.get(&function) {
            Some(name) if !name.is_empty() => demangle(name).unwrap_or_else(|| name.to_string()),
            _ => format!("func[{function}]"),
        }
    }
}

fn demangle(symbol: &str) -> Option<String> {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return Some(format!("{rust:#}"));
    }
    // Without its prefix, a plain name such as `f` would be read as the type `float`.
    symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok())?
}
