//! A server of the test's own.

use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use stoker::component::Component;
use stoker::{Config, Engine};
use stoker_wasi_http::{Limits, Outcome, Server, ServerHandle};

use crate::client::Client;
use crate::guest;

pub struct Running {
    pub address: SocketAddr,
    pub handle: ServerHandle,
    outcomes: Receiver<String>,
    thread: Option<JoinHandle<()>>,
}

impl Running {
    pub fn new() -> Self {
        Self::with(&mut Config::new(), |_, server| server)
    }

    pub fn limited(change: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        change(&mut limits);
        Self::with(Config::new().consume_fuel(limits.fuel.is_some()), |_, server| server.limits(limits))
    }

    pub fn with(config: &mut Config, set_up: impl FnOnce(&Engine, Server) -> Server) -> Self {
        let engine = Engine::new(config.interruptible(true));
        let server = Server::new(&engine, &Component::new(&engine, guest::handler()).unwrap()).unwrap();
        let (sender, outcomes) = mpsc::channel();
        let server = set_up(&engine, server).on_end(move |ended| {
            _ = sender.send(match &ended.outcome {
                Outcome::Unanswered(reason) => reason.clone(),
                Outcome::Failed(error) => error.to_string(),
                Outcome::TimedOut(_) => "TimedOut".into(),
                other => format!("{other:?}"),
            });
        });
        let (listener, handle) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.handle());
        let address = listener.local_addr().unwrap();
        Self { address, handle, outcomes, thread: Some(thread::spawn(|| server.serve(listener).unwrap())) }
    }

    pub fn client(&self) -> Client {
        Client::new(self.address)
    }

    /// Waits for the next guest to end, and checks how it did.
    #[track_caller]
    pub fn expect(&self, outcome: &str) {
        let found = self.outcomes.recv().unwrap();
        assert!(found.contains(outcome), "{found}");
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.handle.shut_down();
        if let Some(thread) = self.thread.take().filter(|_| !thread::panicking()) {
            thread.join().unwrap();
        }
    }
}
