//! The three traits, for records, variants and enums.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Generics, Ident, parse_quote};

use crate::shape::{Kind, Member, Shape};

/// Implements one of the traits, wherever each type parameter has it too.
fn implement(name: &Ident, generics: &Generics, of: TokenStream, items: TokenStream) -> TokenStream {
    let mut generics = generics.clone();
    generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(::stoker::component::#of)));
    let (params, arguments, where_clause) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #params ::stoker::component::#of for #name #arguments #where_clause { #items }
    }
}

/// `kind` is a variant of `Type`, and `types` are those of the members.
pub fn implement_component_type(
    (name, generics): (&Ident, &Generics),
    kind: TokenStream,
    layout: TokenStream,
    names: &[&str],
    types: &[TokenStream],
) -> TokenStream {
    let items = quote! {
        const LAYOUT: ::stoker::component::derived::Layout = ::stoker::component::derived::Layout::#layout;

        fn check(
            ty: &::stoker::component::Type,
            resources: &[::stoker::component::ResourceType],
        ) -> ::core::result::Result<(), ::stoker::component::derived::Mismatch> {
            ::stoker::component::derived::check_members::<Self>(
                ::core::matches!(ty, ::stoker::component::Type::#kind(_)),
                ty,
                &[#(#names),*],
                &[#(<#types as ::stoker::component::ComponentType>::check),*],
                resources,
            )
        }
    };
    implement(name, generics, quote!(ComponentType), items)
}

pub fn implement_lift(name: &Ident, generics: &Generics, body: TokenStream) -> TokenStream {
    let items = quote! {
        #[inline]
        fn lift(
            cx: &mut ::stoker::component::derived::LiftContext<'_>,
            ty: &::stoker::component::Type,
            from: ::stoker::component::derived::Place,
        ) -> ::stoker::Result<Self> {
            ::core::result::Result::Ok(#body)
        }
    };
    implement(name, generics, quote!(Lift), items)
}

pub fn implement_lower(name: &Ident, generics: &Generics, body: TokenStream) -> TokenStream {
    let items = quote! {
        #[inline]
        fn lower(
            &self,
            cx: &mut ::stoker::component::derived::LowerContext<'_>,
            ty: &::stoker::component::Type,
            to: ::stoker::component::derived::Place,
        ) -> ::stoker::Result<()> {
            #body
        }
    };
    implement(name, generics, quote!(Lower), items)
}

pub fn component_type(input: &DeriveInput, Shape { kind, members }: &Shape<'_>) -> TokenStream {
    let names = Vec::from_iter(members.iter().map(|member| &*member.name));
    let typed = members.iter().filter(|_| *kind != Kind::Enum);
    let types = Vec::from_iter(typed.map(|member| member.ty.map_or(quote!(()), |ty| quote!(#ty))));
    let (cases, layouts) = (names.len(), quote!(&[#(<#types as ::stoker::component::ComponentType>::LAYOUT),*]));
    let (kind, layout) = match kind {
        Kind::Record => (quote!(Record), quote!(record(#layouts))),
        Kind::Variant => (quote!(Variant), quote!(variant(#cases, #layouts))),
        Kind::Enum => (quote!(Enum), quote!(variant(#cases, #layouts))),
    };
    implement_component_type((&input.ident, &input.generics), kind, layout, &names, &types)
}

pub fn lift(input: &DeriveInput, Shape { kind, members }: &Shape<'_>) -> TokenStream {
    let body = if *kind == Kind::Record {
        let fields = members.iter().map(|field| field.ident);
        quote!({
            let mut fields = ::stoker::component::derived::Fields::new(ty, from);
            Self { #(#fields: fields.lift(cx)?),* }
        })
    } else {
        let arms = members.iter().enumerate().map(|(case, Member { ident, ty, .. })| match ty {
            Some(_) => quote! {
                #case => Self::#ident(::stoker::component::derived::lift_payload::<Self, _>(cx, ty, from, #case)?)
            },
            None => quote!(#case => Self::#ident),
        });
        let cases = members.len();
        quote!(match cx.case(from, #cases)? { #(#arms,)* _ => ::core::unreachable!("the case has been checked") })
    };
    implement_lift(&input.ident, &input.generics, body)
}

pub fn lower(input: &DeriveInput, Shape { kind, members }: &Shape<'_>) -> TokenStream {
    let body = if *kind == Kind::Record {
        let fields = members.iter().map(|field| field.ident);
        quote! {
            let mut fields = ::stoker::component::derived::Fields::new(ty, to);
            #(fields.lower(cx, &self.#fields)?;)*
            ::core::result::Result::Ok(())
        }
    } else {
        let (lower_case, cases) = (quote!(::stoker::component::derived::lower_case::<Self, _>), members.len());
        // The cases that have no payload share one call, since an enum may have very many.
        let arms = members.iter().enumerate().map(|(case, Member { ident, ty, .. })| match ty {
            Some(_) => quote!(Self::#ident(payload) => return #lower_case(cx, ty, to, (#case, #cases), payload)),
            None => quote!(Self::#ident => #case),
        });
        quote! {
            #[allow(unused_variables, clippy::diverging_sub_expression)]
            let case: usize = match self { #(#arms,)* };
            #[allow(unreachable_code)]
            return #lower_case(cx, ty, to, (case, #cases), &());
        }
    };
    implement_lower(&input.ident, &input.generics, body)
}
