//! The times as Markdown.

use crate::engines::{BASELINE, COLD_PEERS, OPTIMISING_PEERS, STOKER, V8, WARM_STOKER, WARM_WASMTIME, is_peer};
use crate::times::{JobTimes, Lack, distinct};

/// A column's cells, from the top: its title, then one for each of [`rows`].
type Column = Vec<String>;

enum Row<'a> {
    Job(&'a JobTimes),
    /// The geometric mean of some jobs, and its name.
    Mean(&'a str, Vec<&'a JobTimes>),
}

/// Leaves out each table and column whose engines were not timed.
pub fn markdown(jobs: &[JobTimes]) -> String {
    let rows = &rows(jobs);
    let cold = vec![
        time_column(rows, "Stoker", STOKER),
        best_column(rows, "Best cold peer", &COLD_PEERS),
        ratio_column(rows, "Ratio", |job| job.ratio(STOKER, &COLD_PEERS)),
        ratio_column(rows, "Stoker / V8", |job| job.ratio(STOKER, &[V8])),
        ratio_column(rows, "Memory / V8", |job| Some(job.peak_mib(STOKER)? / job.peak_mib(V8)?)),
        ratio_column(rows, "Stoker / `--tier baseline`", |job| job.ratio(STOKER, &[BASELINE])),
    ];
    let warm = vec![
        time_column(rows, "Stoker", WARM_STOKER),
        time_column(rows, "Wasmtime", WARM_WASMTIME),
        ratio_column(rows, "Ratio", |job| job.ratio(WARM_STOKER, &[WARM_WASMTIME])),
        best_column(rows, "Best of Wasmtime, V8 and LLVM", &OPTIMISING_PEERS),
        ratio_column(rows, "Ratio", |job| job.ratio(WARM_STOKER, &OPTIMISING_PEERS)),
    ];

    let engines = distinct(jobs.iter().flat_map(|job| &job.series).map(|series| (&*series.engine, series.is_warm)));
    let variants = engines.iter().filter(|(name, _)| !is_peer(name) && ![STOKER, BASELINE, WARM_STOKER].contains(name));
    let variants = variants.map(|&(name, is_warm)| {
        let usual = if is_warm { WARM_STOKER } else { STOKER };
        ratio_column(rows, &format!("{name} / {usual}"), |job| job.ratio(name, &[usual]))
    });
    let job_rows: Vec<_> = jobs.iter().map(Row::Job).collect();
    let every_time = engines.iter().map(|(name, _)| time_column(&job_rows, name, name));

    let tables = [
        table("With no cache", rows, cold),
        table("With the cache", rows, warm),
        table("Other ways of running", rows, variants.collect()),
        table("Every engine", &job_rows, every_time.collect()),
    ];
    tables.into_iter().flatten().collect()
}

/// Each group's jobs and their mean, and last the mean of all.
fn rows(jobs: &[JobTimes]) -> Vec<Row<'_>> {
    let groups = distinct(jobs.iter().map(|job| &job.group));
    let mut rows = Vec::new();
    for &group in &groups {
        let members: Vec<_> = jobs.iter().filter(|job| job.group == *group).collect();
        rows.extend(members.iter().copied().map(Row::Job));
        rows.extend((members.len() > 1).then_some(Row::Mean(group, members)));
    }
    rows.extend((groups.len() > 1).then(|| Row::Mean("all", jobs.iter().collect())));
    rows
}

/// `None` if no job has a cell.
fn column(
    rows: &[Row<'_>],
    title: &str,
    of_job: impl Fn(&JobTimes) -> Option<String>,
    of_mean: impl Fn(&[&JobTimes]) -> String,
) -> Option<Column> {
    let (mut cells, mut is_empty) = (vec![title.into()], true);
    for row in rows {
        cells.push(match row {
            Row::Job(job) => of_job(job).inspect(|_| is_empty = false).unwrap_or("-".into()),
            Row::Mean(_, jobs) => of_mean(jobs),
        });
    }
    (!is_empty).then_some(cells)
}

fn time_cell(job: &JobTimes, engine: &str) -> Option<String> {
    Some(match job.of(engine)?.lack {
        None => format!("{:.3} ({:.0})", job.seconds(engine)?, job.peak_mib(engine)?),
        Some(Lack::Failed(_)) => "failed".into(),
        Some(Lack::SlowerThan(seconds)) => format!("over {seconds:.2}"),
    })
}

fn time_column(rows: &[Row<'_>], title: &str, engine: &str) -> Option<Column> {
    column(rows, title, |job| time_cell(job, engine), |_| String::new())
}

fn best_column(rows: &[Row<'_>], title: &str, engines: &[&str]) -> Option<Column> {
    let of_job = |job: &JobTimes| {
        let best = job.fastest(engines)?;
        Some(format!("{best}, {}", time_cell(job, best)?))
    };
    column(rows, title, of_job, |_| String::new())
}

fn ratio_column(rows: &[Row<'_>], title: &str, ratio: impl Fn(&JobTimes) -> Option<f64>) -> Option<Column> {
    let of_mean = |jobs: &[&JobTimes]| {
        // A mean without the jobs that failed would flatter.
        let logarithms: Option<f64> = jobs.iter().map(|job| ratio(job).map(f64::ln)).sum();
        logarithms.map_or("-".into(), |sum| format!("**{:.2}**", (sum / jobs.len() as f64).exp()))
    };
    column(rows, title, |job| Some(format!("{:.2}", ratio(job)?)), of_mean)
}

/// `None` if its first column is missing.
fn table(heading: &str, rows: &[Row<'_>], columns: Vec<Option<Column>>) -> Option<String> {
    columns.first()?.as_ref()?;
    let columns: Vec<Column> = columns.into_iter().flatten().collect();
    let names = rows.iter().map(|row| match row {
        Row::Job(job) => job.name.clone(),
        Row::Mean(name, _) => format!("**{name}, geometric mean**"),
    });
    let mut lines = Vec::new();
    for (index, name) in ["Job".into()].into_iter().chain(names).enumerate() {
        let cells = [&name].into_iter().chain(columns.iter().map(|column| &column[index]));
        lines.push(format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | ")));
    }
    lines.insert(1, format!("|---|{}\n", "--:|".repeat(columns.len())));
    Some(format!("\n## {heading}\n\n{}", lines.concat()))
}
