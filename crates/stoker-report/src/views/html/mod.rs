//! The report as one page that needs no network.
//!
//! The page's script and style are in `web/`. Its data is JSON, compressed and in base 64, so nothing that a module or its
//! source says can be taken for markup. Each function's code and each file is a chunk of its own, which the page unpacks
//! only when it is opened. The chunks come last, so the page can be used while they load.
//! `web/types.d.ts` has the shapes.

mod calls;
mod chunks;
mod counted;
mod function;
mod hot_lines;
mod index;
mod lines;
mod source;
mod suite;
mod traced;

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde::Serialize;

use self::chunks::Chunks;
use self::index::Index;
use crate::{Report, printable};

/// The scripts share one scope, in this order.
const SCRIPTS: [&str; 13] = [
    include_str!("../../../web/page/dom.js"),
    include_str!("../../../web/page/names.js"),
    include_str!("../../../web/page/data.js"),
    include_str!("../../../web/page/list.js"),
    include_str!("../../../web/page/table.js"),
    include_str!("../../../web/page/tokens.js"),
    include_str!("../../../web/page/code.js"),
    include_str!("../../../web/page/rows.js"),
    include_str!("../../../web/page/functions.js"),
    include_str!("../../../web/page/flame.js"),
    include_str!("../../../web/page/overview.js"),
    include_str!("../../../web/page/files.js"),
    include_str!("../../../web/page/main.js"),
];

/// A later one overrides an earlier.
const STYLES: [&str; 6] = [
    include_str!("../../../web/page/style/base.css"),
    include_str!("../../../web/page/style/frame.css"),
    include_str!("../../../web/page/style/tables.css"),
    include_str!("../../../web/page/style/code.css"),
    include_str!("../../../web/page/style/charts.css"),
    include_str!("../../../web/page/style/narrow.css"),
];

impl Report<'_> {
    /// Writes the page, for the report's metric.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        self.require(self.metric())?;
        let mut chunks = Chunks::default();
        let index = match self.traced() {
            Some(traced) => traced::index(&traced, &mut chunks),
            None => counted::index(self, &mut chunks),
        };
        write_page(out, &index, &chunks)
    }
}

fn write_page(out: &mut dyn Write, index: &Index, chunks: &Chunks) -> io::Result<()> {
    let title = printable(&index.title).replace('&', "&amp;").replace('<', "&lt;");
    let index = pack(index);
    let style = STYLES.concat();
    // Nothing may be fetched, whatever goes wrong.
    let policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · Stoker</title>
<link rel="icon" href="data:,">
<style>{style}</style>
<body>
<noscript>This report needs JavaScript.</noscript>
<script id="index" type="text/plain">{index}</script>
<script>"use strict";{}</script>
<script id="chunks" type="text/plain">{}</script>
</html>
"#,
        SCRIPTS.concat(),
        chunks.packed.join(" ")
    )
}

fn pack(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("every key is a string");
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(3));
    STANDARD.encode(encoder.write_all(&json).and_then(|()| encoder.finish()).expect("a vector takes any bytes"))
}
