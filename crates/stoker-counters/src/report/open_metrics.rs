//! The report in the text format of OpenMetrics 1.0.
//!
//! A metric's name allows only letters, digits, `_` and `:`, and forcing counter names into that would merge some. So
//! the name is a label. The type is gauge because an OpenMetrics counter may never be negative or, short of a restart
//! from zero, decrease; ours take negative deltas and decay. Buckets are series like any other, named as in the text.
//! Prometheus's linter allows no metric to have `counter` in its name.

use std::fmt::{self, Formatter};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::Report;
use crate::totals::registry::Kind;

pub(super) fn write(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Gauges(report.clone())));
    text::encode(f, &registry)
}

#[derive(Debug)]
struct Gauges(Report);

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Self(report) = self;
        let help = "Debug counters. A parent includes the children that roll up into it.";
        let mut events = encoder.encode_descriptor("stoker_events", help, None, MetricType::Gauge)?;
        for kind in Kind::BOTH {
            for (name, count) in report.counts(kind) {
                gauge(&mut events, [("registry", kind.label()), ("name", name)], count)?;
            }
        }
        if report.tables.is_empty() {
            return Ok(());
        }
        let help = "Rows of the tables registered for reporting.";
        let mut rows = encoder.encode_descriptor("stoker_table", help, None, MetricType::Gauge)?;
        for table in &report.tables {
            for (label, count) in &table.rows {
                gauge(&mut rows, [("table", &table.title), ("row", label)], *count)?;
            }
        }
        Ok(())
    }
}

/// A count beyond 64 bits is written as a float, which is how Prometheus reads them all.
fn gauge(metric: &mut MetricEncoder<'_>, labels: [(&str, &str); 2], count: i128) -> fmt::Result {
    let mut series = metric.encode_family(&labels)?;
    match i64::try_from(count) {
        Ok(count) => series.encode_gauge(&count),
        Err(_) => series.encode_gauge(&(count as f64)),
    }
}
