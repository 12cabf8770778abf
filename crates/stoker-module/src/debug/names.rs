//! What to call a function, a type or a tag.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::OnceLock;

use wasmparser::{BinaryReader, Name, NameSectionReader};

use crate::{Entity, Module, dwarf};

type Symbols = HashMap<u32, Box<str>>;

/// The names that a module gives, as they are written there.
#[derive(Default)]
pub(super) struct Names {
    section: Symbols,
    /// Far dearer to read than the others, and seldom needed.
    dwarf: OnceLock<Symbols>,
    linked: Symbols,
    types: Symbols,
    tags: Symbols,
}

impl Names {
    fn read(module: &Module) -> Self {
        let mut names = Self::default();
        let imports = module.imports.iter().map(|import| (import.entity, &import.name));
        for (entity, name) in module.exports.iter().rev().map(|export| (export.entity, &export.name)).chain(imports) {
            match entity {
                Entity::Func(index) => names.linked.insert(index, name.as_str().into()),
                Entity::Tag(index) => names.tags.insert(index, name.as_str().into()),
                _ => None,
            };
        }

        names.linked.extend(module.relays().map(|(function, relay)| (function, relay.name.as_str().into())));

        // A custom section never makes a module invalid, so a damaged one is read as far as it goes.
        let section = NameSectionReader::new(BinaryReader::new(module.custom_section("name"), 0));
        for subsection in section.map_while(Result::ok) {
            let (symbols, map) = match subsection {
                Name::Function(map) => (&mut names.section, map),
                Name::Type(map) => (&mut names.types, map),
                Name::Tag(map) => (&mut names.tags, map),
                _ => continue,
            };
            symbols.extend(map.into_iter().map_while(Result::ok).map(|it| (it.index, it.name.into())));
        }
        names
    }

    fn symbol<'a>(&'a self, module: &Module, function: u32) -> Option<&'a str> {
        let find = |symbols: &'a Symbols| symbols.get(&function).map(|it| &**it).filter(|it| !it.is_empty());
        let is_defined = module.defined_functions().contains(&function);
        find(&self.section)
            .or_else(|| is_defined.then(|| find(self.dwarf.get_or_init(|| dwarf::function_names(module))))?)
            .or_else(|| find(&self.linked))
    }
}

impl Module {
    fn names(&self) -> &Names {
        self.debug.names.get_or_init(|| Names::read(self))
    }

    /// A function's name: from Go's table, else the name section, else DWARF, else its import or first export, else `func[N]`.
    ///
    /// Rust and C++ symbols are demangled. The text is the module's, so it may hold any character.
    pub fn function_name(&self, function: u32) -> String {
        self.function_symbol(function).map_or_else(|| format!("func[{function}]"), demangled)
    }

    /// That name as the module has it, if it has one.
    pub fn function_symbol(&self, function: u32) -> Option<&str> {
        // Go's linker spoils its name section, by writing `_` for most punctuation.
        self.go_function(function).and_then(|it| it.name()).or_else(|| self.names().symbol(self, function))
    }

    /// A type's name: from the name section, else `type[N]`. It may hold any character.
    pub fn type_name(&self, ty: u32) -> String {
        named(&self.names().types, "type", ty)
    }

    /// A tag's name: from the name section, else its import or first export, else `tag[N]`. It may hold any character.
    pub fn tag_name(&self, tag: u32) -> String {
        named(&self.names().tags, "tag", tag)
    }
}

fn named(symbols: &Symbols, space: &str, index: u32) -> String {
    symbols
        .get(&index)
        .filter(|name| !name.is_empty())
        .map_or_else(|| format!("{space}[{index}]"), |name| name.to_string())
}

/// How many times longer than its symbol a name may be. A symbol refers back to its own parts, so every few bytes of it
/// can double the name.
const MAX_EXPANSION: usize = 100;

/// Text that fails to be written once it is past a length.
struct Bounded {
    text: String,
    limit: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.text.push_str(part);
        if self.text.len() > self.limit { Err(fmt::Error) } else { Ok(()) }
    }
}

/// What `write` makes of a symbol, unless that is too long.
fn expansion(symbol: &str, write: impl FnOnce(&mut Bounded) -> fmt::Result) -> Option<String> {
    let mut out = Bounded { text: String::new(), limit: MAX_EXPANSION * symbol.len() };
    write(&mut out).ok()?;
    Some(out.text)
}

/// A Rust or C++ symbol as its source spells it, without Rust's hash. Any other is unchanged, as is one that would grow
/// out of all proportion.
pub fn demangled(symbol: &str) -> String {
    let rust = |symbol: &str| {
        let name = rustc_demangle::try_demangle(symbol).ok()?;
        expansion(symbol, |out| write!(out, "{name:#}"))
    };
    let cpp = || {
        // Without its prefix, a plain name such as `f` would be read as the type `float`.
        let name = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol))?.ok()?;
        expansion(symbol, |out| name.structured_demangle(out, &cpp_demangle::DemangleOptions::new()))
    };
    rust(symbol).or_else(cpp).or_else(|| rust(&remangled(symbol)?)).unwrap_or_else(|| symbol.into())
}

/// The linker demangles Rust's older symbols as if they were C++, which leaves their escapes and their hash.
fn remangled(name: &str) -> Option<String> {
    let name = name.split_once(" (.").map_or(name, |(name, _suffix)| name);
    let (_, hash) = name.rsplit_once("::h")?;
    let parts = || name.split("::").map(|part| format!("{}{part}", part.len())).collect::<String>();
    (hash.len() == 16 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).then(|| format!("_ZN{}E", parts()))
}

#[cfg(test)]
mod tests {
    use super::demangled;

    #[test]
    fn symbols_are_demangled() {
        for (symbol, name) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs1234_7mycrate4main", "mycrate::main"),
            ("_$LT$T$u20$as$u20$a..B$GT$::f::h0123456789abcdef (.llvm.12)", "<T as a::B>::f"),
            ("_ZN5shape4areaEi", "shape::area(int)"),
            ("shape::height", "shape::height"),
            ("f", "f"),
        ] {
            assert_eq!(demangled(symbol), name);
        }
    }

    #[test]
    fn a_symbol_that_doubles_with_each_parameter_is_left_mangled() {
        let symbol = |earlier: &str| {
            let parameters: String = earlier.chars().map(|it| format!("S_IS{it}_S{it}_E")).collect();
            format!("_Z1f1aIiiE{parameters}")
        };
        assert_eq!(demangled(&symbol("0")), "f(a<int, int>, a<a<int, int>, a<int, int> >)");
        let huge = symbol("0123456789ABCDEF");
        assert!(demangled(&huge) == huge);
    }
}
