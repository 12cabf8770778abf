//! The text of components that pass values on, and short ways to run one.

use std::fmt::Debug;
use std::sync::LazyLock;

use stoker::component::{AbiTrap, Component, Instance, Linker, Val};
use stoker::{Config, Engine, ErrorKind, Result, Store, Tier};

pub static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(Config::new().tier(Tier::Baseline)));

pub const ENCODINGS: [&str; 3] = ["utf8", "utf16", "latin1+utf16"];

/// A `realloc` that is as awkward as it may be. It grows the memory, moves every block, fills new room with rubbish, and
/// aligns no more than it is asked to.
pub const REALLOC: &str = r#"
    (global $next (mut i32) (i32.const 0x10000))
    (func (export "realloc") (param $old i32) (param $old_size i32) (param $align i32) (param $size i32) (result i32)
        (local $new i32)
        (local.set $new (i32.or
            (i32.and (i32.add (global.get $next) (i32.const 15)) (i32.const -16)) (local.get $align)))
        (global.set $next (i32.add (local.get $new) (local.get $size)))
        (drop (memory.grow (i32.sub (i32.add (i32.shr_u (global.get $next) (i32.const 16)) (i32.const 1)) (memory.size))))
        (memory.fill (local.get $new) (i32.const 0xa5) (local.get $size))
        (memory.copy (local.get $new) (local.get $old)
            (select (local.get $size) (local.get $old_size) (i32.lt_u (local.get $size) (local.get $old_size))))
        (memory.fill (local.get $old) (i32.const 0x5a) (local.get $old_size))
        (local.get $new))"#;

/// The type of a function `f`, for components that import it and export it.
#[derive(Clone, Default)]
pub struct Signature {
    /// Records, variants, enums and flags, which must be imported to be used. They are `$t0` and so on.
    pub named: Vec<String>,
    /// As in `(param "x" u32) (result string)`.
    pub text: String,
    /// The core types of the parameters, and of the result.
    pub params: Vec<&'static str>,
    pub results: Vec<&'static str>,
}

impl Signature {
    pub fn new(text: &str, params: &[&'static str], results: &[&'static str]) -> Self {
        Self { named: Vec::new(), text: text.into(), params: params.into(), results: results.into() }
    }

    /// Adds a named type, and returns how to refer to it.
    pub fn name(&mut self, definition: &str) -> String {
        self.named.push(definition.into());
        format!("$t{}", self.named.len() - 1)
    }

    fn imported_types(&self) -> String {
        let import = |(n, it)| format!(r#"(type $d{n} {it}) (import "t{n}" (type $t{n} (eq $d{n})))"#);
        self.named.iter().enumerate().map(import).collect()
    }

    fn core_params(&self) -> Vec<&str> {
        if self.params.len() > 16 { vec!["i32"] } else { self.params.clone() }
    }

    /// A component whose `f` has this body. `libc` is what its memory's module has besides.
    fn guest(&self, encoding: &str, libc: &str, lowered: Option<&str>, body: &str) -> String {
        let Self { text, results, .. } = self;
        let options = format!(
            r#"string-encoding={encoding} (memory (core memory $libc "memory")) (realloc (core func $libc "realloc"))"#
        );
        let (params, result) =
            (self.core_params().join(" "), if results.len() > 1 { "i32" } else { &results.concat() });
        let [outer, inner, argument] = lowered.map_or_else(Default::default, |ty| {
            [
                format!(r#"(import "f" (func $f {text})) (core func $f (canon lower (func $f) {options}))"#),
                format!(r#"(import "next" "f" (func $f {ty}))"#),
                r#"(with "next" (instance (export "f" (func $f))))"#.into(),
            ]
        });
        format!(
            r#"{} (core module $libc (memory (export "memory") 1) {libc}) (core instance $libc (instantiate $libc)) {outer}
            (core module $main {inner} (import "libc" "memory" (memory 1))
                (func (export "f") (param {params}) (result {result}) {body}))
            (core instance $main (instantiate $main (with "libc" (instance $libc)) {argument}))
            (func (export "f") {text} (canon lift (core func $main "f") {options}))"#,
            self.imported_types()
        )
    }

    /// A component that imports nothing.
    pub fn source(&self, encoding: &str, libc: &str, body: &str) -> String {
        self.guest(encoding, libc, None, body)
    }

    /// A component whose `f` calls the `f` that it imports, and returns what that does. A result in memory is at address 64.
    pub fn relay(&self, encoding: &str, libc: &str) -> String {
        let params = self.core_params();
        let arguments: String = (0..params.len()).map(|n| format!("(local.get {n})")).collect();
        let (params, result) = (params.join(" "), self.results.concat());
        let (ty, body) = match self.results.len() {
            ..=1 => (format!("(param {params}) (result {result})"), format!("(call $f {arguments})")),
            _ => (format!("(param {params} i32)"), format!("(call $f {arguments} (i32.const 64)) (i32.const 64)")),
        };
        self.guest(encoding, libc, Some(&ty), &body)
    }

    /// Nests some components, each of which calls the one before it. The first calls the host, if it is a relay.
    pub fn chain(&self, links: &[String]) -> String {
        let types: String = (0..self.named.len()).map(|n| format!(r#"(with "t{n}" (type $t{n}))"#)).collect();
        let mut text = format!(r#"(component {} (import "f" (func $f0 {}))"#, self.imported_types(), self.text);
        for (n, link) in links.iter().enumerate() {
            text += &format!(
                r#"(component $c{n} {link}) (instance $i{n} (instantiate $c{n} {types} (with "f" (func $f{n}))))
                (alias export $i{n} "f" (func $f{}))"#,
                n + 1
            );
        }
        text + &format!(r#"(export "f" (func $f{})))"#, links.len())
    }
}

/// An instance in a store of its own.
pub struct Running<T: 'static = ()> {
    pub store: Store<T>,
    pub instance: Instance,
}

impl Running {
    #[track_caller]
    pub fn new(text: &str) -> Self {
        Self::with(text, Linker::new(), ())
    }
}

impl<T> Running<T> {
    #[track_caller]
    pub fn with(text: &str, mut linker: Linker<T>, data: T) -> Self {
        let component = Component::new(&ENGINE, text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let mut store = Store::new(&ENGINE, data);
        let instance = linker.define_unknown_imports_as_traps(&component).instantiate(&mut store, &component).unwrap();
        Self { store, instance }
    }

    #[track_caller]
    pub fn call(&mut self, name: &str, params: &[Val]) -> Result<Option<Val>> {
        self.instance.get_func(&self.store, name).unwrap().call(&mut self.store, params)
    }
}

#[track_caller]
pub fn abi_trap(outcome: Result<impl Debug>) -> AbiTrap {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Trap, "{error}");
    *error.downcast_ref().unwrap_or_else(|| panic!("{error}"))
}

#[track_caller]
pub fn assert_fails(outcome: Result<impl Debug>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// A data segment.
pub fn data(address: u32, bytes: &[u8]) -> String {
    format!(r#"(data (i32.const {address}) "{}")"#, String::from_iter(bytes.iter().map(|it| format!("\\{it:02x}"))))
}

pub fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
