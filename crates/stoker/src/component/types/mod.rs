//! The types of a component's imports, exports and values.

mod display;
mod item;
pub(super) mod layout;
mod resource;
mod value;

pub(super) use self::display::abridged;
pub use self::item::{ComponentFunc, ComponentInstance, ComponentItem};
pub use self::resource::ResourceType;
pub use self::value::{Enum, Flags, List, OptionType, Record, ResultType, Tuple, Type, Variant};
pub(super) use self::value::{Mapped, Members};
