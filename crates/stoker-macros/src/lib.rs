//! The macros that `stoker::component` exports. They only list a type's members; the canonical ABI is all in `stoker`.

#![forbid(unsafe_code)]

mod derive;
mod flags;
mod shape;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

use self::shape::Shape;

/// Makes a struct a `record`, and an enum a `variant` or an `enum`. Its members must be in the order of the component's.
///
/// | Attribute | On | Meaning |
/// |---|---|---|
/// | `#[component(record)]`, `#[component(variant)]`, `#[component(enum)]` | The type | Its kind. Without one, an enum is a `variant` if any case has a payload |
/// | `#[component(name = "DNS-error")]` | A field or a case | Its name. Without one, that is the Rust name in kebab case |
#[proc_macro_derive(ComponentType, attributes(component))]
pub fn component_type(input: TokenStream) -> TokenStream {
    expand(input, derive::component_type)
}

/// Lets a type that derives `ComponentType` be read from a guest.
#[proc_macro_derive(Lift, attributes(component))]
pub fn lift(input: TokenStream) -> TokenStream {
    expand(input, derive::lift)
}

/// Lets a type that derives `ComponentType` be written to a guest.
#[proc_macro_derive(Lower, attributes(component))]
pub fn lower(input: TokenStream) -> TokenStream {
    expand(input, derive::lower)
}

/// Defines a set of up to 32 `flags`, as in `flags! { pub Access { const READ; #[component(name = "w")] const WRITE; } }`.
///
/// The type has a constant for each, the bitwise operators, and `empty`, `all`, `bits`, `is_empty`, `contains` and
/// `intersects`.
#[proc_macro]
pub fn flags(input: TokenStream) -> TokenStream {
    parse_macro_input!(input as flags::Flags).expand().into()
}

fn expand(input: TokenStream, derive: fn(&DeriveInput, &Shape<'_>) -> proc_macro2::TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    Shape::of(&input).map_or_else(syn::Error::into_compile_error, |shape| derive(&input, &shape)).into()
}
