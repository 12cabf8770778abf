//! Strings and lists that are read or written where they are, in the guest's memory.

use std::any::type_name;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use stoker_runtime::MemoryId;

use super::{ComponentType, Lift, Lower, Mismatch};
use crate::component::abi::{Context, LiftContext, LowerContext, Place, Side, Span, StringSpan};
use crate::component::types::layout::Layout;
use crate::component::{ResourceType, Type};
use crate::{AsContext, Error, Parts, Result, Stored};

/// A host function's argument that is a string, left in the guest's memory. It means nothing once the function has returned.
#[derive(Clone, Copy)]
pub struct WasmStr {
    side: Stored<Side>,
    string: StringSpan,
}

/// A host function's argument that is a list, left in the guest's memory. It means nothing once the function has returned.
///
/// Its elements may hold no handles, since those change hands as the call begins.
pub struct WasmList<T> {
    side: Stored<Side>,
    span: Span,
    element: PhantomData<fn() -> T>,
}

/// A `list<u8>` for a guest, from anything that has bytes.
#[derive(Clone, Copy, Debug)]
pub struct ByteList<B>(pub B);

/// A `list<u8>` for a guest, which a closure writes straight into its memory. `T` is the store's data.
pub struct FillBytes<T> {
    len: usize,
    fill: Box<Fill<T>>,
}

type Fill<T> = dyn Fn(&mut T, &mut [u8]) -> Result<()>;

#[track_caller]
fn memory(side: Stored<Side>, store: &impl AsContext) -> MemoryId {
    side.of(store.parts().1.common.id).memory.expect("the validator requires a memory for a string or a list")
}

impl WasmStr {
    /// Its text, which is copied only if the guest's encoding is not UTF-8. It fails with a trap if the text is not valid.
    #[inline]
    pub fn to_str<'a>(&self, store: &'a impl AsContext) -> Result<Cow<'a, str>> {
        Ok(self.string.text(store.parts().0.memory(memory(self.side, store)))?.to_str())
    }
}

impl<T: Lift> WasmList<T> {
    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.span.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Reads one element.
    pub fn get(&self, store: &mut impl AsContext, index: usize) -> Option<Result<T>> {
        let mut cx = self.lifting(store);
        (index < self.len()).then(|| Self::read(&mut cx, self.span.place(index)))
    }

    /// Reads each element. Together they may take no more of the host's memory than the arguments of one call.
    pub fn iter<'a, C: AsContext>(&self, store: &'a mut C) -> impl ExactSizeIterator<Item = Result<T>> + use<'a, C, T> {
        let (mut cx, span) = (self.lifting(store), self.span);
        (0..span.len).map(move |index| Self::read(&mut cx, span.place(index)))
    }

    fn lifting<'a>(&self, store: &'a mut impl AsContext) -> LiftContext<'a> {
        let side = self.side.of(store.parts().1.common.id);
        let Context { core, embedder, .. } = Context::new(store, side.tree);
        LiftContext::new(core, embedder.components(), side, &[])
    }

    #[inline]
    fn read(cx: &mut LiftContext<'_>, from: Place) -> Result<T> {
        // With no handles, any type will do.
        T::lift(cx, &Type::Bool, from)
    }
}

impl WasmList<u8> {
    /// Its bytes.
    #[inline]
    pub fn as_le_slice<'a>(&self, store: &'a impl AsContext) -> &'a [u8] {
        &store.parts().0.memory(memory(self.side, store))[self.span.bytes()]
    }

    /// Its bytes and the embedder's data, at once.
    #[inline]
    pub fn bytes_and_data_mut<'a, C: AsContext>(&self, store: &'a mut C) -> (&'a [u8], &'a mut C::Data) {
        let memory = memory(self.side, store);
        let (core, state) = store.parts_mut();
        (&core.memory(memory)[self.span.bytes()], state.data_mut())
    }
}

impl<T: 'static> FillBytes<T> {
    /// `fill` is called once the guest has allocated `len` bytes, and is given those.
    pub fn new(len: usize, fill: impl Fn(&mut T, &mut [u8]) -> Result<()> + 'static) -> Self {
        Self { len, fill: Box::new(fill) }
    }
}

macro_rules! stand_ins {
    ($($(<$T:ident $(: $bound:path)?>)? for $name:ident => $like:ty, $layout:expr;)*) => {$(
        impl$(<$T $(: $bound)?>)? ComponentType for $name$(<$T>)? {
            const LAYOUT: Layout = $layout;

            fn check(ty: &Type, resources: &[ResourceType]) -> Result<(), Mismatch> {
                <$like>::check(ty, resources)
            }
        }
    )*};
}

stand_ins! {
    for WasmStr => str, Layout::STRING.view();
    <T: ComponentType> for WasmList => [T], Layout::list(T::LAYOUT).view();
    <B> for ByteList => [u8], <[u8]>::LAYOUT;
    <T> for FillBytes => [u8], <[u8]>::LAYOUT;
}

impl Lift for WasmStr {
    #[inline]
    fn lift(cx: &mut LiftContext<'_>, _: &Type, from: Place) -> Result<Self> {
        Ok(Self { side: cx.store.tag(cx.side), string: cx.string_span(from)? })
    }
}

impl<T: Lift> Lift for WasmList<T> {
    #[inline]
    fn lift(cx: &mut LiftContext<'_>, _: &Type, from: Place) -> Result<Self> {
        const { assert!(!T::LAYOUT.has_handles, "a WasmList cannot hold handles, so take a Vec") };
        Ok(Self { side: cx.store.tag(cx.side), span: cx.list(from, T::LAYOUT)?, element: PhantomData })
    }
}

impl<B: AsRef<[u8]>> Lower for ByteList<B> {
    #[inline]
    fn lower(&self, cx: &mut LowerContext<'_>, _: &Type, to: Place) -> Result<()> {
        cx.bytes(to, self.0.as_ref())
    }
}

impl<T: 'static> Lower for FillBytes<T> {
    fn lower(&self, cx: &mut LowerContext<'_>, _: &Type, to: Place) -> Result<()> {
        let span = cx.list(to, self.len, u8::LAYOUT)?;
        let (memory, data) = cx.memory_and_data();
        let other_data = || Error::usage(format!("the store's data is not a {}", type_name::<T>()));
        (self.fill)(data.downcast_mut().ok_or_else(other_data)?, &mut memory[span.bytes()])
    }
}

impl fmt::Debug for WasmStr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WasmStr").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for WasmList<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WasmList").field("len", &self.span.len).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for FillBytes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FillBytes").field("len", &self.len).finish_non_exhaustive()
    }
}
