//! Running one request's guest, and saying how it ended.

use std::mem;
use std::time::{Duration, Instant};

use http::{Method, Uri};
use stoker::component::{InstancePre, Resource, TypedExport};
use stoker::{Engine, Error, ProfileGroup, Result, Store, Trap};
use stoker_wasi::{Cancellation, Observed, WasiCtx, WasiCtxBuilder};

use super::exchange::{Exchange, Job, Stop};
use super::pool::Seat;
use super::{Guest, Limits};
use crate::body::IncomingBody;
use crate::message::{Answer, Fields, IncomingRequest, ResponseOutparam};
use crate::{HttpCtx, HttpOptions};

/// It finds an export of any 0.2 version.
const INTERFACE: &str = "wasi:http/incoming-handler@0.2.0";

/// A request whose guest has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ended {
    /// Its place among the server's requests, from 1.
    pub number: u64,
    /// Its method.
    pub method: Method,
    /// Its target.
    pub uri: Uri,
    /// How the guest ended.
    pub outcome: Outcome,
    /// How long that took, instantiation included.
    pub took: Duration,
    /// What it read that may differ from run to run.
    pub observed: Observed,
}

/// How a guest ended. Unless it has finished, its client gets the status 500, or a body that is broken off if the head has gone.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// It gave a whole response, and returned.
    Finished,
    /// It returned without one, for this reason.
    Unanswered(String),
    /// It trapped, ran out of fuel, or could not be instantiated.
    Failed(Error),
    /// It ran out of time. The error has its backtrace.
    TimedOut(Error),
    /// It was stopped, because its client had gone.
    Abandoned,
}

type Parameters = (Resource<IncomingRequest>, Resource<ResponseOutparam>);

pub(super) struct Handler<T: 'static> {
    engine: Engine,
    component: InstancePre<Guest<T>>,
    export: TypedExport<Parameters, ()>,
    data: Box<dyn Fn() -> T + Send + Sync>,
    pub limits: Limits,
    pub wasi: Box<dyn Fn(u64) -> WasiCtxBuilder + Send + Sync>,
    pub http: HttpOptions,
    pub profiles: Option<ProfileGroup>,
    pub on_end: Box<dyn Fn(&Ended) + Send + Sync>,
}

impl<T> Handler<T> {
    pub fn new(
        engine: &Engine,
        component: InstancePre<Guest<T>>,
        data: Box<dyn Fn() -> T + Send + Sync>,
    ) -> Result<Self> {
        Store::new(engine, ()).interrupt_handle()?;
        let find = |within, name| component.component().get_export_index(within, name);
        let interface = find(None, INTERFACE);
        let Some(function) = interface.as_ref().and_then(|interface| find(Some(interface), "handle")) else {
            return Err(Error::host("the component does not export wasi:http/incoming-handler@0.2"));
        };
        let no_input = |_| mem::take(WasiCtx::builder().stdin_bytes([]));
        Ok(Self {
            engine: engine.clone(),
            export: component.typed_export(function)?,
            component,
            data,
            limits: Limits::default(),
            wasi: Box::new(no_input),
            http: HttpOptions::default(),
            profiles: None,
            on_end: Box::new(|_| {}),
        })
    }

    pub fn handle(&self, job: Job, seat: &mut Seat) {
        let (start, number, exchange) = (Instant::now(), job.admission.number, job.exchange.clone());
        let (method, uri) = (job.request.method().clone(), job.request.uri().clone());
        let cancellation = seat.cancellation.take().map_or_else(Cancellation::new, Ok).map_err(Error::host);
        let mut store = self.new_store(number, seat, cancellation.as_ref().ok());
        let result = cancellation.and_then(|cancellation| {
            let result = self.call(&mut store, job, &cancellation);
            seat.cancellation = exchange.end().is_none().then_some(cancellation);
            result
        });
        let (stop, took, observed) = (exchange.end(), start.elapsed(), store.data().wasi.observed());

        // What the guest has left unfinished fails now. The response then goes, before the slower work of wiping its memory.
        mem::take(store.data_mut().wasi.table());
        // But whoever has a response should find its request in the profile.
        let store = self.profiles.is_none().then_some(store);
        seat.driver.turn();
        (self.on_end)(&Ended { number, method, uri, outcome: outcome(result, stop, &exchange), took, observed });
        drop(store);
    }

    fn new_store(&self, number: u64, seat: &Seat, cancellation: Option<&Cancellation>) -> Store<Guest<T>> {
        let (mut wasi, hand_over) = ((self.wasi)(number), seat.hand_over.clone());
        wasi.before_wait(move || hand_over());
        if let Some(cancellation) = cancellation {
            wasi.cancellation(cancellation);
        }
        let (driver, runtime) = (seat.driver.clone(), Some(seat.runtime.clone()));
        let http = HttpCtx { driver, runtime, ..HttpCtx::new(&self.http) };
        let guest = Guest { wasi: wasi.build(), http, data: (self.data)() };
        match &self.profiles {
            Some(profiles) => profiles.new_store(guest),
            None => Store::new(&self.engine, guest),
        }
    }

    /// The request is in flight until this returns.
    fn call(&self, store: &mut Store<Guest<T>>, job: Job, cancellation: &Cancellation) -> Result<()> {
        let Job { request, authority, reply, exchange, admission: _in_flight } = job;
        if !exchange.begin(store.interrupt_handle()?, cancellation.clone()) {
            return Err(Trap::Interrupted.into());
        }
        store.set_max_memory(self.limits.max_memory);
        store.set_component_limits(self.limits.component);
        self.limits.fuel.map(|fuel| store.set_fuel(fuel)).transpose()?;

        let (head, body) = request.into_parts();
        let send = Box::new(move |answer: Answer| {
            exchange.note_answer(&answer);
            // The client may have gone.
            _ = reply.send(answer);
        });
        let outparam = ResponseOutparam { is_to_head: head.method == Method::HEAD, send };
        let Guest { wasi, http, .. } = store.data_mut();
        let (headers, body) = (Fields::received(http, head.headers)?, Some(IncomingBody::new(body, None, http)));
        let request = IncomingRequest { method: head.method, uri: head.uri, authority, headers, body };
        let parameters = (wasi.table().push(request)?, wasi.table().push(outparam)?);

        let instance = self.component.instantiate(store)?;
        self.export.of(store, instance).call(store, parameters)
    }
}

fn outcome(result: Result<()>, stop: Option<Stop>, exchange: &Exchange) -> Outcome {
    match (result.err().filter(|error| error.exit_status() != Some(0)), stop) {
        (None, None | Some(Stop::Timeout)) => exchange.fault().map_or(Outcome::Finished, Outcome::Unanswered),
        (_, Some(Stop::ClientGone)) => Outcome::Abandoned,
        (Some(error), Some(Stop::Timeout)) => Outcome::TimedOut(error),
        (Some(error), None) => Outcome::Failed(error),
    }
}
