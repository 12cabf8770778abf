//! The types of values.

use std::collections::HashMap;
use std::sync::Arc;

use super::ResourceType;
use super::layout::Layout;

/// The type of a [`Val`](crate::component::Val). Clones are cheap. It is displayed much as WIT would have it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Type {
    Bool,
    S8,
    U8,
    S16,
    U16,
    S32,
    U32,
    S64,
    U64,
    Float32,
    Float64,
    Char,
    String,
    List(List),
    Record(Record),
    Tuple(Tuple),
    Variant(Variant),
    Enum(Enum),
    Option(OptionType),
    Result(ResultType),
    Flags(Flags),
    Own(ResourceType),
    Borrow(ResourceType),
}

/// What a compound type is made of. A case that has no payload has the empty tuple here, which is no type of a component's.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Members {
    pub layout: Layout,
    pub names: Arc<[Box<str>]>,
    pub types: Box<[Type]>,
}

impl Members {
    #[inline]
    pub fn cases(&self) -> usize {
        self.names.len().max(self.types.len())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| **known == *name)
    }

    pub fn payload(&self, case: usize) -> Option<&Type> {
        self.types.get(case).filter(|ty| ty.layout().size > 0)
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }
}

/// What each compound type has become, so that one that is named many times is still held once.
pub(crate) type Mapped = HashMap<*const Members, Type>;

macro_rules! compound_types {
    ($($variant:ident $name:ident $new:ident $what:literal, $layout:expr;)*) => {
        $(
            #[doc = concat!("The type of ", $what, ".")]
            #[derive(Clone, Debug, PartialEq, Eq)]
            pub struct $name(pub(crate) Arc<Members>);
        )*

        impl Type {
            $(pub(crate) fn $new(names: Arc<[Box<str>]>, types: Vec<Self>) -> Self {
                let layout: fn(usize, &[Layout]) -> Layout = $layout;
                let layout = layout(names.len().max(types.len()), &Vec::from_iter(types.iter().map(Self::layout)));
                Self::$variant($name(Arc::new(Members { layout, names, types: types.into() })))
            })*

            /// Those of a compound type.
            #[inline]
            pub(crate) fn members(&self) -> Option<&Members> {
                match self {
                    $(Self::$variant(ty) => Some(&ty.0),)*
                    _ => None,
                }
            }

            /// The same type, with each resource type replaced.
            pub(crate) fn map_resources(&self, replace: &impl Fn(ResourceType) -> ResourceType, mapped: &mut Mapped) -> Self {
                match self {
                    Self::Own(resource) => Self::Own(replace(*resource)),
                    Self::Borrow(resource) => Self::Borrow(replace(*resource)),
                    $(Self::$variant($name(members)) if members.layout.has_handles => {
                        if let Some(known) = mapped.get(&Arc::as_ptr(members)) {
                            return known.clone();
                        }
                        let types = members.types.iter().map(|ty| ty.map_resources(replace, mapped)).collect();
                        let ty = Self::$new(members.names.clone(), types);
                        mapped.insert(Arc::as_ptr(members), ty.clone());
                        ty
                    })*
                    _ => self.clone(),
                }
            }
        }
    };
}

compound_types! {
    List List list "a list", |_, members| Layout::list(members[0]);
    Record Record record "a record", |_, fields| Layout::record(fields);
    Tuple Tuple tuple "a tuple", |_, fields| Layout::record(fields);
    Variant Variant variant "a variant", Layout::variant;
    Enum Enum enumeration "an enum", Layout::variant;
    Option OptionType option "an option", Layout::variant;
    Result ResultType result "a result", Layout::variant;
    Flags Flags flags "a set of flags", |count, _| Layout::flags(count);
}

impl Type {
    #[inline]
    pub(crate) fn layout(&self) -> Layout {
        match self {
            Self::Bool => Layout::scalar(1),
            Self::Char => Layout::scalar(4),
            Self::S8 | Self::U8 => Layout::number(1),
            Self::S16 | Self::U16 => Layout::number(2),
            Self::S32 | Self::U32 | Self::Float32 => Layout::number(4),
            Self::S64 | Self::U64 | Self::Float64 => Layout::number(8),
            Self::String => Layout::STRING,
            Self::Own(_) | Self::Borrow(_) => Layout::HANDLE,
            _ => self.members().expect("the other types are compound").layout,
        }
    }

    /// The types of its elements, fields or payloads.
    #[inline]
    pub(crate) fn member_types(&self) -> &[Self] {
        self.members().map_or(&[], |members| &members.types)
    }
}

impl List {
    /// The type of its elements.
    pub fn ty(&self) -> &Type {
        &self.0.types[0]
    }
}

impl Record {
    /// Each field's name and type.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &Type)> {
        self.0.names().zip(&self.0.types)
    }
}

impl Tuple {
    /// Each field's type.
    pub fn types(&self) -> impl ExactSizeIterator<Item = &Type> {
        self.0.types.iter()
    }
}

impl Variant {
    /// Each case's name, and the type of its payload.
    pub fn cases(&self) -> impl ExactSizeIterator<Item = (&str, Option<&Type>)> {
        self.0.names().enumerate().map(|(case, name)| (name, self.0.payload(case)))
    }
}

impl Enum {
    /// Each case's name.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.names()
    }
}

impl OptionType {
    /// The type of its payload.
    pub fn ty(&self) -> &Type {
        &self.0.types[1]
    }
}

impl ResultType {
    /// The type of its payload on success.
    pub fn ok(&self) -> Option<&Type> {
        self.0.payload(0)
    }

    /// The type of its payload on failure.
    pub fn err(&self) -> Option<&Type> {
        self.0.payload(1)
    }
}

impl Flags {
    /// Each flag's name.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.names()
    }
}
