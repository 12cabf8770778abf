//! `--trace-out`: the engine's events in Chrome's trace format.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use serde_json::{Value, json};
use stoker::policy::Topics;
use stoker::{Config, Notice};

use crate::files::output::OutputFile;

/// The events so far, and where they will be saved.
pub struct Trace {
    notices: Arc<Mutex<Vec<(Notice, Thread)>>>,
    output: OutputFile,
}

impl Trace {
    pub fn subscribe(config: &mut Config, topics: Topics, output: OutputFile) -> Self {
        let trace = Self { notices: Arc::default(), output };
        let notices = trace.notices.clone();
        config.subscribe(topics, move |notice| {
            notices.lock().expect("no holder panics").push((notice.clone(), thread::current()));
        });
        trace
    }

    pub fn save(self) -> io::Result<()> {
        let events = events(&self.notices.lock().expect("no holder panics"));
        let document = json!({ "traceEvents": events, "displayTimeUnit": "ms" });
        self.output.commit(|out| Ok(serde_json::to_writer(out, &document)?))
    }
}

/// Work is a complete event (`X`), and all else an instant (`i`). Times are in microseconds.
fn events(notices: &[(Notice, Thread)]) -> Vec<Value> {
    let (pid, mut threads, mut events) = (std::process::id(), HashMap::new(), Vec::new());
    for (notice, thread) in notices {
        let next = threads.len() + 1;
        let tid = *threads.entry(thread.id()).or_insert_with(|| {
            let args = json!({ "name": thread.name().unwrap_or("thread") });
            events.push(json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": next, "ts": 0, "args": args }));
            next
        });
        let (event, function) = (notice.event(), notice.function_label());
        let (kind, took) = (event.kind().0, event.duration());
        let mut record = json!({
            "name": function.as_ref().map_or_else(|| kind.to_owned(), |function| format!("{kind} {function}")),
            "cat": kind,
            "ph": if took.is_some() { "X" } else { "i" },
            "ts": notice.time().saturating_sub(took.unwrap_or_default()).as_secs_f64() * 1e6,
            "pid": pid,
            "tid": tid,
            "args": { "event": event.to_string(), "function": function },
        });
        match took {
            Some(took) => record["dur"] = json!(took.as_secs_f64() * 1e6),
            None => record["s"] = json!("t"),
        }
        events.push(record);
    }
    events
}
