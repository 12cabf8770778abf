//! The other programs that the tests of reports need, and the modules that those tests share.

use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Folder, Ran};

/// Markup, quotes, separators, line ends, a terminal's escape and a formula, as a string of the text format.
const HOSTILE: &str = r#"=</script><b id=markup>\",;|`\\\n\1b[2J"#;

/// Whether these programs are installed. In CI they must be; elsewhere a test without them says so, and passes.
pub fn installed(programs: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_usable = |program: &str| {
        std::env::split_paths(&path).any(|it| it.join(program).exists()) && (program != "clang" || *BUILDS_FOR_WASI)
    };
    let missing = programs.iter().find(|program| !is_usable(program));
    missing
        .is_none_or(|program| skip(&format!("{program} is missing or incomplete; .ci/install-consumers installs it")))
}

/// Says why a test does not go on, and gives `false`. In CI it fails.
pub fn skip(reason: &str) -> bool {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    // The test harness would hide the output of `eprintln!`.
    _ = writeln!(std::io::stderr(), "skipping {}: {reason}", std::thread::current().name().unwrap_or("a test"));
    false
}

/// Many machines have clang, and few its libraries and linker for WASI.
static BUILDS_FOR_WASI: LazyLock<bool> = LazyLock::new(|| {
    let folder = Folder::new();
    folder.write("empty.cpp", "#include <stdio.h>\nint main() {}\n");
    folder.tool("clang --target=wasm32-wasi empty.cpp").code == Some(0)
});

/// One of the scripts that the tests run on Node.
pub fn script(name: &str) -> String {
    format!("{}/../stoker-report/web/tests/{name}", env!("CARGO_MANIFEST_DIR"))
}

impl Folder {
    /// Runs another program here. Its name and its arguments are the words of `line`.
    pub fn tool(&self, line: &str) -> Ran {
        self.tool_with(&line.split_whitespace().collect::<Vec<_>>())
    }

    pub fn tool_with(&self, words: &[&str]) -> Ran {
        Command::new(words[0]).args(&words[1..]).current_dir(self.path("")).output().unwrap().into()
    }

    /// A folder that holds `words.c`, and `app.wasm` built from it without optimisation.
    pub fn with_words() -> Self {
        let folder = Self::new();
        folder.write("words.c", include_str!("../../../../examples/words.c"));
        folder.tool("clang --target=wasm32-wasi -g -O0 words.c -o app.wasm").status(0);
        folder
    }

    /// A folder that holds a profile, with stacks, of a function with a hostile name.
    pub fn with_hostile_profile() -> Self {
        let folder = Self::with_app(format!(
            r#"(module (func (export "_start") (call 1)) (func (@name "{HOSTILE}") (nop) (nop) (nop)))"#
        ));
        folder.stoker("profile --stacks app.wat").status(0);
        folder
    }

    /// The total of the profile that has the default name.
    pub fn total(&self) -> u64 {
        self.profile()["instructions"].as_u64().unwrap()
    }

    /// What a command that succeeds prints.
    pub fn text(&self, line: &str) -> String {
        self.stoker(line).status(0).stdout
    }
}

/// The first line that has `piece`.
#[track_caller]
pub fn line_with<'t>(text: &'t str, piece: &str) -> &'t str {
    text.lines().find(|line| line.contains(piece)).unwrap_or_else(|| panic!("no {piece:?} in:\n{text}"))
}

/// The number that a line begins with, which may have commas.
pub fn first_number(line: &str) -> u64 {
    line.split_whitespace().next().unwrap().replace(',', "").parse().unwrap()
}
