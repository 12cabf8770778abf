//! Binds functions of a context to the engine.

use stoker::component::{
    ComponentNamedList, Lift, Linker, LinkerInstance, Lower, Resource, ResourceTableError, ResourceType,
};
use stoker::{Caller, Error, Result, Trap};

use crate::ctx::{WasiCtx, update_clocks};
use crate::host::error::{Errno, Error as HostError};

/// The name of an interface. The linker lets one version serve all that are compatible.
macro_rules! wasi {
    ($name:literal) => {
        concat!("wasi:", $name, "@0.2.12")
    };
}
pub(super) use wasi;

/// An interface's `error-code`.
pub(super) trait Code: From<Errno> + Lower + 'static {}

/// Defines an `ErrorCode`, with one row per case in WASI's order: its name, and the errnos of Linux that mean it.
macro_rules! error_codes {
    (otherwise: $otherwise:ident, $($name:ident $(= $($errno:ident)|+)?,)*) => {
        #[derive(Clone, Copy, ComponentType, Lower)]
        #[component(enum)]
        pub(super) enum ErrorCode {
            $($name,)*
        }

        impl From<rustix::io::Errno> for ErrorCode {
            fn from(errno: rustix::io::Errno) -> Self {
                match errno {
                    $($($(rustix::io::Errno::$errno)|+ => Self::$name,)?)*
                    _ => Self::$otherwise,
                }
            }
        }

        impl crate::p2::bind::Code for ErrorCode {}
    };
}
pub(super) use error_codes;

/// Why a call did not succeed.
pub(super) enum Failure<C> {
    /// For the guest to handle.
    Code(C),
    /// This ends the run.
    Trap(Error),
}

impl<C: Code> Failure<C> {
    /// What the guest gets back, unless its run ends here.
    pub fn split<R>(result: Result<R, Self>) -> Result<Result<R, C>> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Self::Code(code)) => Ok(Err(code)),
            Err(Self::Trap(error)) => Err(error),
        }
    }
}

impl<C: Code> From<C> for Failure<C> {
    fn from(code: C) -> Self {
        Self::Code(code)
    }
}

impl<C: Code> From<Errno> for Failure<C> {
    fn from(errno: Errno) -> Self {
        Self::Code(errno.into())
    }
}

impl<C: Code> From<HostError> for Failure<C> {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Os(errno) => errno.into(),
            HostError::Interrupted => Self::Trap(fatal(error)),
        }
    }
}

impl<C: Code> From<ResourceTableError> for Failure<C> {
    fn from(error: ResourceTableError) -> Self {
        Self::Trap(error.into())
    }
}

/// A service's error, in a call that has no way to report one.
pub(super) fn fatal(error: HostError) -> Error {
    match error {
        HostError::Os(errno) => Error::host(errno),
        HostError::Interrupted => Trap::Interrupted.into(),
    }
}

pub(super) struct Binder<'a, T> {
    pub linker: &'a mut Linker<T>,
    pub get: fn(&mut T) -> &mut WasiCtx,
}

impl<T: 'static> Binder<'_, T> {
    pub fn interface(&mut self, name: &str) -> Interface<'_, T> {
        Interface { instance: self.linker.instance(name), get: self.get }
    }
}

/// Functions are taken as pointers, so that the engine's glue is compiled once for each signature, not for each function.
pub(super) struct Interface<'a, T> {
    instance: LinkerInstance<'a, T>,
    pub get: fn(&mut T) -> &mut WasiCtx,
}

impl<T: 'static> Interface<'_, T> {
    /// A function that needs the guest's memory. Its results are a tuple.
    pub fn with_caller<P, R>(
        &mut self,
        name: &str,
        func: impl Fn(&mut Caller<'_, T>, P) -> Result<R> + Send + Sync + 'static,
    ) where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        let get = self.get;
        self.instance.func_wrap(name, move |mut caller: Caller<'_, T>, params: P| {
            update_clocks(&mut caller, get);
            func(&mut caller, params)
        });
    }

    /// A function with no result.
    pub fn procedure<P>(&mut self, name: &str, func: fn(&mut WasiCtx, P) -> Result<()>)
    where
        P: ComponentNamedList + Lift + 'static,
    {
        let get = self.get;
        self.with_caller(name, move |caller, params| func(get(caller.data_mut()), params));
    }

    pub fn func<P, R>(&mut self, name: &str, func: fn(&mut WasiCtx, P) -> Result<R>)
    where
        P: ComponentNamedList + Lift + 'static,
        R: Lower + 'static,
    {
        let get = self.get;
        self.with_caller(name, move |caller, params| Ok((func(get(caller.data_mut()), params)?,)));
    }

    /// A function whose result is `result<R, error-code>`.
    pub fn fallible<P, R, C: Code>(&mut self, name: &str, func: fn(&mut WasiCtx, P) -> Result<R, Failure<C>>)
    where
        P: ComponentNamedList + Lift + 'static,
        R: Lower + 'static,
    {
        let get = self.get;
        self.with_caller(name, move |caller, params| Ok((Failure::split(func(get(caller.data_mut()), params))?,)));
    }

    /// A resource whose values are in the context's table.
    pub fn resource<R: 'static>(&mut self, name: &str) {
        self.resource_with::<R>(name, |_, _| ());
    }

    /// The same, where the context must hear that one has been dropped.
    pub fn resource_with<R: 'static>(&mut self, name: &str, dropped: fn(&mut WasiCtx, R)) {
        let get = self.get;
        self.instance.resource(name, ResourceType::host::<R>(), move |mut caller: Caller<'_, T>, rep| {
            update_clocks(&mut caller, get);
            let ctx = get(caller.data_mut());
            let value = ctx.table().delete(Resource::<R>::new_own(rep))?;
            dropped(ctx, value);
            Ok(())
        });
    }
}
