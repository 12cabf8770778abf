//! The figures as a picture: for each job, Stoker's time as a ratio to its peer's, cold and warm.

use std::fmt::Write;

use crate::engines::{COLD_PEERS, STOKER, WARM_STOKER, WARM_WASMTIME};
use crate::times::JobTimes;

const LABEL_WIDTH: f64 = 150.0;
const PANEL_WIDTH: f64 = 340.0;
/// The length of a bar whose ratio is one. A longer one stops at half as much again.
const UNIT: f64 = 180.0;
const TOP: f64 = 58.0;
const ROW: f64 = 22.0;
const FASTER: &str = "#2b7bba";
const SLOWER: &str = "#d1495b";

/// An SVG file. A job that an engine failed has no bar.
pub fn svg(jobs: &[JobTimes], method: &str) -> String {
    let panels = [
        ("No cache, against the best cold peer", STOKER, &COLD_PEERS[..]),
        ("Warm cache, against warm Wasmtime", WARM_STOKER, &[WARM_WASMTIME]),
    ];
    let (width, bottom) = (LABEL_WIDTH + 2.0 * PANEL_WIDTH, TOP + ROW * jobs.len() as f64);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {}\" font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
        bottom + 30.0
    );
    text(
        &mut svg,
        (8.0, 18.0),
        "",
        "Stoker's time as a ratio to its peer's. Shorter is better, and a bar past the line is a loss.",
    );
    text(&mut svg, (8.0, bottom + 20.0), " fill=\"#555\" font-size=\"10\"", method);
    let rows = || jobs.iter().zip((0..).map(|row| TOP + ROW * f64::from(row)));
    rows().for_each(|(job, y)| text(&mut svg, (LABEL_WIDTH - 8.0, y + 13.0), " text-anchor=\"end\"", &job.name));
    for ((title, ours, peers), x) in panels.into_iter().zip([LABEL_WIDTH, LABEL_WIDTH + PANEL_WIDTH]) {
        text(&mut svg, (x, TOP - 12.0), " font-weight=\"bold\"", title);
        let _ = writeln!(svg, "<path d=\"M{} {}V{bottom}\" stroke=\"#bbb\"/>", x + UNIT, TOP - 4.0);
        for (job, y) in rows() {
            let Some((ratio, peer)) = job.ratio(ours, peers).zip(job.fastest(peers)) else { continue };
            let (length, colour) = (UNIT * ratio.min(1.5), if ratio > 1.0 { SLOWER } else { FASTER });
            let _ = writeln!(svg, "<rect x=\"{x}\" y=\"{y}\" width=\"{length:.1}\" height=\"17\" fill=\"{colour}\"/>");
            let peer = if peers.len() > 1 { peer } else { "" };
            text(&mut svg, (x + length.max(UNIT) + 5.0, y + 13.0), "", format!("{ratio:.2} {peer}").trim_end());
        }
    }
    svg + "</svg>\n"
}

fn text(svg: &mut String, (x, y): (f64, f64), attributes: &str, words: &str) {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    let _ = writeln!(svg, "<text x=\"{x:.1}\" y=\"{y:.1}\"{attributes}>{words}</text>");
}
