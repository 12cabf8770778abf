//! What a Rust type is to the component model.

use heck::ToKebabCase;
use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Ident, LitStr, Result, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Record,
    Variant,
    Enum,
}

pub struct Shape<'a> {
    pub kind: Kind,
    pub members: Vec<Member<'a>>,
}

/// A field or a case.
pub struct Member<'a> {
    pub ident: &'a Ident,
    pub name: String,
    /// A case may have none.
    pub ty: Option<&'a Type>,
}

impl<'a> Shape<'a> {
    pub fn of(input: &'a DeriveInput) -> Result<Self> {
        let refuse = |message| Error::new_spanned(&input.ident, message);
        let member = |ident, attributes, ty| Ok(Member { ident, name: wit_name(ident, attributes)?, ty });
        let members: Vec<_> = match &input.data {
            Data::Struct(data) => (data.fields.iter())
                .map(|field| match &field.ident {
                    Some(ident) => member(ident, &field.attrs, Some(&field.ty)),
                    None => Err(refuse("the fields of a record need names")),
                })
                .collect::<Result<_>>()?,
            Data::Enum(data) => (data.variants.iter())
                .map(|case| match &case.fields {
                    Fields::Unit => member(&case.ident, &case.attrs, None),
                    Fields::Unnamed(it) if it.unnamed.len() == 1 => {
                        member(&case.ident, &case.attrs, Some(&it.unnamed[0].ty))
                    }
                    _ => Err(Error::new_spanned(&case.ident, "a case may have one payload, which has no name")),
                })
                .collect::<Result<_>>()?,
            Data::Union(_) => return Err(refuse("the component model has no unions")),
        };
        if members.is_empty() {
            return Err(refuse("the component model has no empty types"));
        }
        let inferred = match input.data {
            Data::Struct(_) => Kind::Record,
            _ if members.iter().any(|case| case.ty.is_some()) => Kind::Variant,
            _ => Kind::Enum,
        };
        match (stated_kind(&input.attrs)?.unwrap_or(inferred), inferred) {
            (Kind::Variant, Kind::Enum) => Ok(Self { kind: Kind::Variant, members }),
            (kind, _) if kind == inferred => Ok(Self { kind, members }),
            _ => Err(refuse("a record is a struct, a variant is an enum, and an enum is one with no payloads")),
        }
    }
}

pub fn is_ours(attribute: &Attribute) -> bool {
    attribute.path().is_ident("component")
}

fn stated_kind(attributes: &[Attribute]) -> Result<Option<Kind>> {
    let Some(attribute) = attributes.iter().find(|it| is_ours(it)) else { return Ok(None) };
    match &*attribute.parse_args_with(Ident::parse_any)?.to_string() {
        "record" => Ok(Some(Kind::Record)),
        "variant" => Ok(Some(Kind::Variant)),
        "enum" => Ok(Some(Kind::Enum)),
        _ => Err(Error::new_spanned(attribute, "expected `record`, `variant` or `enum`")),
    }
}

pub fn wit_name(ident: &Ident, attributes: &[Attribute]) -> Result<String> {
    let mut name = ident.unraw().to_string().to_kebab_case();
    for attribute in attributes.iter().filter(|it| is_ours(it)) {
        attribute.parse_nested_meta(|meta| {
            if !meta.path.is_ident("name") {
                return Err(meta.error("expected `name = \"...\"`"));
            }
            name = meta.value()?.parse::<LitStr>()?.value();
            Ok(())
        })?;
    }
    Ok(name)
}
