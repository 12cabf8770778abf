//! The component model, as WASI 0.2 uses it. It needs the cargo feature `component`.
//!
//! ```
//! use stoker::component::{Component, Linker};
//! use stoker::{Engine, Store};
//!
//! let engine = Engine::default();
//! let component = Component::new(&engine, r#"
//!     (component
//!         (import "double" (func $double (param "x" u32) (result u32)))
//!         (core func $double (canon lower (func $double)))
//!         (core module $main
//!             (import "host" "double" (func $double (param i32) (result i32)))
//!             (func (export "quadruple") (param i32) (result i32) (call $double (call $double (local.get 0)))))
//!         (core instance $main (instantiate $main (with "host" (instance (export "double" (func $double))))))
//!         (func (export "quadruple") (param "x" u32) (result u32) (canon lift (core func $main "quadruple"))))"#)?;
//!
//! let mut linker = Linker::new();
//! linker.root().func_wrap("double", |_, (x,): (u32,)| Ok((x * 2,)));
//! let mut store = Store::new(&engine, ());
//! let instance = linker.instantiate(&mut store, &component)?;
//! let quadruple = instance.get_typed_func::<(u32,), (u32,)>(&store, "quadruple")?;
//! assert_eq!(quadruple.call(&mut store, (5,))?, (20,));
//! # Ok::<(), stoker::Error>(())
//! ```
//!
//! An [`Instance`], [`Func`], [`ResourceAny`], [`WasmStr`] or [`WasmList`] is a handle to something in one
//! [`Store`](crate::Store). Using it with another store panics.

// What users name.
mod func;
mod instance;
mod link;
mod loaded;
mod resource;
mod table;
mod typed;
mod val;

// Each of these imports only from those after it.
mod call;

mod abi;

mod state;

mod load;

mod plan;

pub mod types;

mod names;
mod slab;
mod trap;
mod wiring;

pub use stoker_macros::{ComponentType, Lift, Lower, flags};

pub use self::func::{Func, TypedExport, TypedFunc};
pub use self::instance::{Instance, InstancePre};
pub use self::link::{Linker, LinkerInstance};
pub use self::loaded::{Component, ComponentExportIndex, ExportLookup};
pub use self::resource::{Resource, ResourceAny};
pub(crate) use self::state::Components;
pub use self::state::Limits;
pub use self::table::{ResourceTable, ResourceTableError};
pub use self::trap::AbiTrap;
pub use self::typed::{ByteList, ComponentNamedList, ComponentType, FillBytes, Lift, Lower, WasmList, WasmStr};
pub use self::types::{ResourceType, Type};
pub use self::val::Val;

/// What derived code names.
#[doc(hidden)]
pub mod derived {
    pub use super::abi::{Fields, LiftContext, LowerContext, Place};
    pub use super::typed::{Mismatch, check_members, lift_payload, lower_case};
    pub use super::types::layout::Layout;
}
