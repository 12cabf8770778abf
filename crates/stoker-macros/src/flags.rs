//! A set of flags.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Generics, Ident, Result, Token, Visibility, braced};

use crate::derive::{implement_component_type, implement_lift, implement_lower};
use crate::shape::{is_ours, wit_name};

pub struct Flags {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    ident: Ident,
    flags: Vec<Flag>,
}

struct Flag {
    attributes: Vec<Attribute>,
    ident: Ident,
    name: String,
}

impl Parse for Flags {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let (attributes, visibility, ident) = (input.call(Attribute::parse_outer)?, input.parse()?, input.parse()?);
        let body;
        braced!(body in input);
        let flags = Vec::from_iter(body.parse_terminated(Flag::parse, Token![;])?);
        if !(1..=32).contains(&flags.len()) {
            return Err(Error::new_spanned(ident, "there must be from 1 to 32 flags"));
        }
        Ok(Self { attributes, visibility, ident, flags })
    }
}

impl Parse for Flag {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut attributes = input.call(Attribute::parse_outer)?;
        input.parse::<Token![const]>()?;
        let ident = input.parse()?;
        let name = wit_name(&ident, &attributes)?;
        attributes.retain(|attribute| !is_ours(attribute));
        Ok(Self { attributes, ident, name })
    }
}

impl Flags {
    pub fn expand(&self) -> TokenStream {
        let Self { attributes, visibility, ident, flags } = self;
        let (count, all) = (flags.len(), u32::MAX >> (32 - flags.len()));
        let names = Vec::from_iter(flags.iter().map(|flag| &*flag.name));
        let constants = flags.iter().enumerate().map(|(bit, Flag { attributes, ident, name })| {
            let doc = format!("`{name}`");
            quote!(#(#attributes)* #[doc = #doc] pub const #ident: Self = Self(1 << #bit);)
        });
        let operators = [("BitOr", quote!(|)), ("BitAnd", quote!(&)), ("BitXor", quote!(^))].map(|(name, operator)| {
            let (plain, assign) = (format_ident!("{name}"), format_ident!("{name}Assign"));
            let method = format_ident!("{}", name.to_lowercase());
            let assign_method = format_ident!("{method}_assign");
            quote! {
                impl ::core::ops::#plain for #ident {
                    type Output = Self;
                    fn #method(self, other: Self) -> Self { Self(self.0 #operator other.0) }
                }
                impl ::core::ops::#assign for #ident {
                    fn #assign_method(&mut self, other: Self) { self.0 = self.0 #operator other.0; }
                }
            }
        });
        let generics = Generics::default();
        let traits = [
            implement_component_type((ident, &generics), quote!(Flags), quote!(flags(#count)), &names, &[]),
            implement_lift(ident, &generics, quote!(Self(cx.flags(from, #count)))),
            implement_lower(ident, &generics, quote!(cx.flags(to, #count, self.0); ::core::result::Result::Ok(()))),
        ];
        quote! {
            #(#attributes)*
            #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
            #visibility struct #ident(u32);

            #[allow(dead_code)]
            impl #ident {
                #(#constants)*
                /// No flag.
                pub const fn empty() -> Self { Self(0) }
                /// Every flag.
                pub const fn all() -> Self { Self(#all) }
                /// A bit for each flag, with the first as the lowest.
                pub const fn bits(self) -> u32 { self.0 }
                /// Whether it has no flag.
                pub const fn is_empty(self) -> bool { self.0 == 0 }
                /// Whether it has all of `other`.
                pub const fn contains(self, other: Self) -> bool { self.0 & other.0 == other.0 }
                /// Whether it has any of `other`.
                pub const fn intersects(self, other: Self) -> bool { self.0 & other.0 != 0 }
            }

            impl ::core::ops::Not for #ident {
                type Output = Self;
                fn not(self) -> Self { Self(self.0 ^ #all) }
            }

            impl ::core::fmt::Debug for #ident {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    let set = [#(#names),*].into_iter().enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1);
                    f.debug_set().entries(set.map(|(_, name)| name)).finish()
                }
            }

            #(#operators)*
            #(#traits)*
        }
    }
}
