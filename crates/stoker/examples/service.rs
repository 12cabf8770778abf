//! A service whose threads share one module, and so its compiled code. Each request gets a new instance and a ration of
//! fuel, and the engine's counters become metrics.
//!
//! ```sh
//! cargo run --example service
//! ```

use std::error::Error;
use std::thread;

use stoker::counters::{Format, Options};
use stoker::{Config, Engine, InstancePre, Linker, Module, Store, Trap};

const THREADS: u64 = 4;
const REQUESTS: u64 = 400;

/// Counts the steps of a Collatz sequence, which never ends if it starts from zero. The import is a counter of its own.
const HANDLER: &str = r#"(module
    (import "stoker:counter" "steps" (func $count (param i64)))
    (func $handle (export "handle") (param $n i64) (result i64) (local $steps i64)
        (loop $next
            (if (i64.ne (local.get $n) (i64.const 1)) (then
                (local.set $n (select
                    (i64.add (i64.mul (local.get $n) (i64.const 3)) (i64.const 1))
                    (i64.shr_u (local.get $n) (i64.const 1))
                    (i32.wrap_i64 (i64.and (local.get $n) (i64.const 1)))))
                (local.set $steps (i64.add (local.get $steps) (i64.const 1)))
                (br $next))))
        (call $count (local.get $steps))
        (local.get $steps)))"#;

struct Service {
    engine: Engine,
    handler: InstancePre<()>,
}

impl Service {
    fn new() -> Result<Self, Box<dyn Error>> {
        let counters =
            Options { counters: Some("guest/*,entry/*,instance/*,compile/*".parse()?), ..Options::default() };
        let engine = Engine::new(Config::new().consume_fuel(true).max_memory(16 << 20).counters(counters));
        let handler = Linker::new().instantiate_pre(&Module::new(&engine, HANDLER)?)?;
        Ok(Self { engine, handler })
    }

    fn serve(&self, request: u64) -> stoker::Result<u64> {
        let mut store = Store::new(&self.engine, ());
        store.set_fuel(100_000)?;
        let handle = self.handler.instantiate(&mut store)?.get_typed_func::<u64, u64>(&mut store, "handle")?;
        handle.call(&mut store, request)
    }

    /// Serves every request, and returns the sum of the answers.
    fn run(&self) -> u64 {
        let answer = |request| match self.serve(request) {
            Ok(steps) => steps,
            Err(error) if error.trap() == Some(Trap::OutOfFuel) => {
                println!("request {request} was cut short: {error}");
                0
            }
            Err(error) => panic!("request {request} failed: {error:?}"),
        };
        thread::scope(|scope| {
            let work = |first| move || (first..REQUESTS).step_by(THREADS as usize).map(answer).sum::<u64>();
            let workers: Vec<_> = (0..THREADS).map(|first| scope.spawn(work(first))).collect();
            workers.into_iter().map(|worker| worker.join().expect("no request fails")).sum()
        })
    }

    /// What to send to Prometheus. Any thread may ask, at any time.
    fn metrics(&self) -> String {
        self.engine.counters().report().display(Format::OpenMetrics).to_string()
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let service = Service::new()?;
    println!("{} steps in all\n{}", service.run(), service.metrics());
    Ok(())
}

#[test]
fn the_metrics_agree_with_the_answers() -> Result<(), Box<dyn Error>> {
    let service = Service::new()?;
    let (steps, metrics) = (service.run(), service.metrics());
    assert_eq!(service.serve(27)?, 111);
    for (name, count) in [("guest/steps", steps), ("entry/(handle)", REQUESTS)] {
        assert!(metrics.lines().any(|line| line.contains(name) && line.ends_with(&format!(" {count}"))), "{metrics}");
    }
    main()
}
