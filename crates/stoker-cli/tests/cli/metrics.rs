//! `--metrics`, scraped by a Prometheus server of the test's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::consumers::{installed, line_with};
use crate::support::{Folder, Ran};

const FOREVER: &str = r#"(module (func (export "_start") (loop (nop) (br 0))))"#;

/// A process that ends with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Starts the program, and gives the address that it serves on.
fn start(folder: &Folder) -> (Running, String) {
    let mut command = folder.command("run --metrics 0 --counters {opcode/*} app.wat");
    let (mut stoker, mut note) = (Running(command.stderr(Stdio::piped()).spawn().unwrap()), String::new());
    BufReader::new(stoker.0.stderr.as_mut().unwrap()).read_line(&mut note).unwrap();
    (stoker, note.split('/').nth(2).unwrap().into())
}

fn ask(address: &str, request: &str) -> Option<String> {
    let (mut server, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    server.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    server.read_to_string(&mut answer).ok().map(|_| answer)
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(90), "it never happened");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn counters_rise_while_the_program_runs() {
    let folder = Folder::with_app(FOREVER);
    let (_stoker, address) = start(&folder);
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let _silent_client = TcpStream::connect(&address).unwrap();
    let scrape = || ask(&address, "GET /metrics").filter(|answer| answer.contains("opcode/nop"));
    let nops = |answer: &str| line_with(answer, "opcode/nop").rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    let first = eventually(scrape);
    assert!(first.contains("name=\"compile/") && first.ends_with("# EOF\n"), "{first}");
    eventually(|| scrape().filter(|later| nops(later) > nops(&first)));

    assert!(ask(&address, "GET /other").unwrap().contains(" 404 "));
    assert!(ask(&address, "POST /metrics").unwrap().contains(" 405 "));
    assert!(ask(&address, "nonsense").unwrap().contains(" 400 "));
    assert!(ask(&address, "HEAD /metrics?a=b").is_some_and(|it| it.contains(" 200 ") && it.ends_with("\r\n\r\n")));
    folder.stoker(&format!("run --metrics {address} app.wat")).refuses(&["cannot serve metrics"]);
}

#[test]
fn prometheus_scrapes_a_run() {
    if !installed(&["prometheus", "promtool"]) {
        return;
    }
    let folder = Folder::with_app(FOREVER);
    let (_stoker, address) = start(&folder);
    let body = eventually(|| Some(ask(&address, "GET /metrics")?.split_once("\r\n\r\n")?.1.to_owned()));
    Ran::from(assert_cmd::Command::new("promtool").args(["check", "metrics"]).write_stdin(body)).status(0);

    let job = format!("{{job_name: stoker, scrape_interval: 1s, static_configs: [{{targets: ['{address}']}}]}}");
    folder.write("prometheus.yml", format!("scrape_configs: [{job}]"));
    let own = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut prometheus = Command::new("prometheus");
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address", &own]);
    let _prometheus = Running(prometheus.current_dir(folder.path("")).stderr(Stdio::null()).spawn().unwrap());
    for (series, piece) in [("stoker_events", "\"name\":\"opcode/nop\""), ("stoker_uptime_seconds", "\"value\"")] {
        eventually(|| ask(&own, &format!("GET /api/v1/query?query={series}")).filter(|answer| answer.contains(piece)));
    }
}
