//! A profile in the text format of OpenMetrics 1.0.
//!
//! The figures are those of a run that has ended, and the next run's may be lower, so they are gauges. That also makes the
//! text valid in Prometheus's older format, which names a counter differently.

use std::fmt;
use std::io::{self, Write};

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::profile::Cost;
use crate::{FunctionProfile, Metric, Report, printable};

type Labels = Vec<(&'static str, String)>;

/// The series of one gauge, in the order in which they are written.
#[derive(Debug)]
struct Series(Vec<(Labels, u64)>);

impl EncodeMetric for Series {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(labels, value)| match labels.is_empty() {
            true => encoder.encode_gauge(value),
            false => encoder.encode_family(labels)?.encode_gauge(value),
        })
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

fn single(value: u64) -> Series {
    Series(vec![(Labels::new(), value)])
}

impl Report<'_> {
    /// Writes the totals, and with counts a series for each opcode and each function that ran.
    pub fn write_open_metrics(&self, out: &mut dyn Write) -> io::Result<()> {
        self.note_caveats();
        let mut registry = Registry::with_prefix("stoker");
        registry.register("runs", "Runs that were summed", single(self.profile.run.count));
        if self.profile.is_counted {
            self.register_counts(&mut registry);
        }
        self.register_traced(&mut registry);
        let mut exposition = String::new();
        text::encode(&mut exposition, &registry).map_err(io::Error::other)?;
        out.write_all(exposition.as_bytes())
    }

    fn register_traced(&self, registry: &mut Registry) {
        let profile = self.profile;
        if let Some(time) = &profile.time {
            let Cost { amount, events } = profile.whole(Metric::Time);
            let (name, help) = (format!("{}_seconds", time.clock.name()), format!("Sampled {}", time.clock.describe()));
            registry.register(name, help, ConstGauge::new(amount as f64 / 1e9));
            registry.register("samples", "Samples that were taken", single(events));
        }
        for metric in Metric::OF_MEMORY.into_iter().filter(|&metric| profile.has(metric)) {
            let (Cost { amount, events }, what) = (profile.whole(metric), profile.describe(metric));
            registry.register(format!("{metric}_bytes"), format!("Bytes {what}"), single(amount));
            registry.register(format!("{metric}_blocks"), format!("Blocks {what}"), single(events));
        }
    }

    fn register_counts(&self, registry: &mut Registry) {
        let profile = self.profile;
        let labels = |function: &FunctionProfile| {
            let mut labels =
                Vec::from_iter(profile.module_name(function.id).map(|module| ("module", printable(module))));
            labels.extend([("index", function.id.index.to_string()), ("name", printable(&function.name))]);
            labels
        };
        let by_function = |value: &dyn Fn(&FunctionProfile) -> Option<u64>| {
            Series(profile.functions.iter().filter_map(|function| Some((labels(function), value(function)?))).collect())
        };
        let opcodes = profile.opcodes().into_iter().map(|(name, count)| (vec![("opcode", printable(name))], count));

        registry.register("instructions", "Instructions executed", single(profile.instructions()));
        if let Some(period) = profile.run.sample_period {
            let help = "The counts are estimates, from 1 pass in this many";
            registry.register("sample_period", help, single(period.into()));
        }
        registry.register("opcode_instructions", "Executions of an opcode", Series(opcodes.collect()));
        registry.register("function_calls", "Calls of a function", by_function(&|function| Some(function.calls)));
        let own = by_function(&|function| Some(function.instructions));
        registry.register("function_instructions", "Instructions of a function, without its callees", own);
        if let Some(inclusive) = profile.stacks.as_ref().map(|stacks| stacks.inclusive()) {
            let series = by_function(&|function| inclusive.get(&function.id).copied());
            registry.register("function_inclusive_instructions", "Instructions of a function and its callees", series);
        }
    }
}
