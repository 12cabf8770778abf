//! Knowing a program's own allocators by name, and the probes that watch them.

use std::fmt;
use std::str::FromStr;

use stoker_abi::Builtin;
use stoker_abi::allocator::{AllocatorKind, Role};
use stoker_abi::probe::Action;
use stoker_module::flow::Flow;
use stoker_module::{FuncType, Module, ValType, demangled};

use super::{List, exits};

const OF_C: &[&str] = &[
    "malloc(size)",
    "valloc(size)",
    "calloc(count, size)",
    "realloc(free, size)",
    "reallocarray(free, count, size)",
    "aligned_alloc(_, size)",
    "memalign(_, size)",
    "posix_memalign(out, _, size)",
    "free(free)",
];
const OF_CPP: &[&str] =
    &["operator new(size)", "operator new[](size)", "operator delete(free)", "operator delete[](free)"];
const OF_RUST: &[&str] = &["alloc(size)", "alloc_zeroed(size)", "realloc(free, _, _, size)", "dealloc(free)"];
/// The methods of Rust's own `malloc`, which is all that is left if those are inlined. Their `self` may be optimised away.
const OF_DLMALLOC: &[&str] = &["malloc(size)", "memalign(_, size)", "realloc(free, size)", "free(free)"];
/// The names by which C libraries' own functions are left when their aliases or wrappers have gone.
const C_PREFIXES: &[&str] = &["dl", "__libc_", "emscripten_builtin_", "emmalloc_", ""];
const RUST_PREFIXES: &[&str] = &["__rust_", "__rdl_", "__rg_"];
const GO: &str = "runtime.mallocgc";
/// Every symbol of all those has one of these, mangled or not.
const CLUES: &[&str] = &["alloc", "free", "memalign", "operator ", "_Zn", "_Zd"];

/// A function that allocates or frees memory, for [`Config::allocator`](crate::Config::allocator).
///
/// It is parsed from a name or a pattern, and then in brackets what each parameter is: `arena_alloc(_, size)`. A name alone
/// stands for `NAME(size)`.
///
/// | Word | The parameter is |
/// |---|---|
/// | `size` | The bytes to allocate. The function returns the block, or zero |
/// | `count` | How many times that size |
/// | `free` | The block to free, or with a `size` to resize |
/// | `out` | Where to store the block. The function returns zero if it has |
/// | `_` | Anything else. Those at the end can be left out |
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocator {
    pattern: String,
    roles: Vec<Option<Role>>,
}

/// Why text is not an [`Allocator`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}; write it as in `arena_alloc(_, size)` or `pool_release(free)`")]
pub struct BadAllocator(String);

const WORDS: [(&str, Option<Role>); 5] = [
    ("size", Some(Role::Size)),
    ("count", Some(Role::Count)),
    ("free", Some(Role::Free)),
    ("out", Some(Role::Out)),
    ("_", None),
];

impl FromStr for Allocator {
    type Err = BadAllocator;

    fn from_str(text: &str) -> Result<Self, BadAllocator> {
        let parts = text.trim().strip_suffix(')').and_then(|text| text.rsplit_once('('));
        let (pattern, words) = parts.unwrap_or((text, "size"));
        let role = |word: &str| {
            let known = WORDS.iter().find(|known| known.0 == word.trim());
            known
                .map(|known| known.1)
                .ok_or_else(|| BadAllocator(format!("{word:?} is none of size, count, free, out and _")))
        };
        let allocator =
            Self { pattern: pattern.trim().into(), roles: words.split(',').map(role).collect::<Result<_, _>>()? };
        let (kind, named) = (allocator.kind(), allocator.parameters().count());
        let problem = match () {
            _ if allocator.pattern.is_empty() => "it has no name",
            _ if named != kind.0.count_ones() as usize => "two parameters have the same word",
            _ if !kind.has(Role::Size) && kind != AllocatorKind::NONE.with(Role::Free) => "no parameter is the size",
            _ => return Ok(allocator),
        };
        Err(BadAllocator(problem.into()))
    }
}

impl fmt::Display for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.roles.iter().filter_map(|role| WORDS.iter().find(|word| word.1 == *role)).map(|word| word.0);
        write!(f, "{}({})", self.pattern, words.collect::<Vec<_>>().join(", "))
    }
}

impl Allocator {
    fn parameters(&self) -> impl Iterator<Item = (u32, Role)> {
        (0..).zip(&self.roles).filter_map(|(index, role)| Some((index, (*role)?)))
    }

    fn kind(&self) -> AllocatorKind {
        self.parameters().fold(AllocatorKind::NONE, |kind, (_, role)| kind.with(role))
    }

    fn fits(&self, ty: &FuncType) -> bool {
        let is_integer = |ty: Option<&ValType>| matches!(ty, Some(ValType::I32 | ValType::I64));
        self.parameters().all(|(index, _)| is_integer(ty.params().get(index as usize)))
            && (!self.kind().has(Role::Size) || ty.results().len() == 1 && is_integer(ty.results().first()))
    }
}

/// The known allocator that a function would be, by its name.
fn known(name: &str, ty: &FuncType) -> Option<Allocator> {
    let find = |table: &[&str], name: &str| {
        let text = table.iter().find(|text| text.strip_prefix(name).is_some_and(|rest| rest.starts_with('(')))?;
        Some(text.parse::<Allocator>().expect("the tables are well formed"))
    };
    if let Some((_, method)) = name
        .strip_prefix("<")
        .unwrap_or(name)
        .strip_prefix("dlmalloc::dlmalloc::Dlmalloc<")
        .and_then(|it| it.rsplit_once("::"))
    {
        let mut allocator = find(OF_DLMALLOC, method)?;
        allocator.roles.splice(..0, (allocator.roles.len() < ty.params().len()).then_some(None));
        return Some(allocator);
    }
    if let Some((operator, parameters)) = name.split_once('(') {
        // Any other further parameter makes it a placement form, which may not allocate at all.
        let is_usual = |it: &str| ["unsigned long", "std::align_val_t", "std::nothrow_t const&"].contains(&it);
        return find(OF_CPP, operator).filter(|_| parameters.trim_end_matches(')').split(", ").skip(1).all(is_usual));
    }
    let unqualified = name.strip_prefix("__rustc").and_then(|it| it.rsplit("::").next()).unwrap_or(name);
    let of_rust = RUST_PREFIXES.iter().find_map(|prefix| find(OF_RUST, unqualified.strip_prefix(prefix)?));
    let of_c = C_PREFIXES.iter().find_map(|prefix| find(OF_C, name.strip_prefix(prefix)?));
    of_rust.or(of_c.filter(|allocator| allocator.roles.len() == ty.params().len()))
}

/// One function that is watched.
struct Watched {
    function: u32,
    /// Absent for Go's.
    allocator: Option<Allocator>,
    /// Whether the user has named it.
    is_chosen: bool,
}

/// The allocators that one module defines, in order.
#[derive(Default)]
pub(crate) struct Allocators(Vec<Watched>);

impl Allocators {
    /// The `chosen` come before the known.
    pub fn new(module: &Module, chosen: &[Allocator]) -> Self {
        let mut watched = Vec::new();
        for allocator in chosen {
            let functions = stoker_report::functions_matching(module, &allocator.pattern).into_iter();
            let fitting = functions.filter(|&function| allocator.fits(module.function_type(function)));
            watched.extend(fitting.map(|function| Watched {
                function,
                allocator: Some(allocator.clone()),
                is_chosen: true,
            }));
        }
        for function in module.defined_functions() {
            let symbol = module.function_symbol(function).filter(|it| CLUES.iter().any(|clue| it.contains(clue)));
            let ty = module.function_type(function);
            if symbol == Some(GO) && ty.params() == [ValType::I32] {
                watched.push(Watched { function, allocator: None, is_chosen: false });
            } else if let Some(allocator) =
                symbol.and_then(|symbol| known(&demangled(symbol), ty)).filter(|it| it.fits(ty))
            {
                watched.push(Watched { function, allocator: Some(allocator), is_chosen: false });
            }
        }
        watched.sort_by_key(|watched| watched.function);
        watched.dedup_by_key(|watched| watched.function);
        Self(watched)
    }

    fn get(&self, function: u32) -> Option<&Watched> {
        Some(&self.0[self.0.binary_search_by_key(&function, |watched| watched.function).ok()?])
    }

    pub fn has(&self, function: u32) -> bool {
        self.get(function).is_some()
    }

    /// Whether a function is one that stays open until it returns.
    pub fn spans(&self, function: u32) -> bool {
        self.get(function).is_some_and(|watched| watched.allocator.is_some())
    }

    pub fn functions(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|watched| watched.function)
    }

    pub fn includes(&self, allocator: &Allocator) -> bool {
        self.0.iter().any(|watched| watched.allocator.as_ref() == Some(allocator))
    }

    /// Whether any of them allocates.
    pub fn allocates(&self) -> bool {
        self.0.iter().any(|watched| watched.allocator.as_ref().is_none_or(|it| it.kind().has(Role::Size)))
    }

    /// Whether one has blocks whose ends cannot be seen.
    pub fn has_unfollowed(&self) -> bool {
        self.0.iter().any(|watched| watched.allocator.is_none())
    }

    pub(super) fn add_probes(&self, function: u32, flow: &Flow, list: &mut List) {
        let Some(Watched { allocator, is_chosen, .. }) = self.get(function) else { return };
        let entry = flow.points[0];
        let Some(allocator) = allocator else {
            // Go unwinds and resumes its frames as it likes, and may overwrite an argument. So all is done on entry.
            let enter = Action::Call(Builtin::EnterAllocator, AllocatorKind::NONE.0);
            let leave = Action::Call(Builtin::LeaveAllocator, AllocatorKind::GO.0);
            return list.extend([Action::PassParameter(Role::Size, 0), enter, leave].map(|action| (entry, action)));
        };
        let kind = if *is_chosen { allocator.kind().named() } else { allocator.kind() };
        list.extend(allocator.parameters().map(|(index, role)| (entry, Action::PassParameter(role, index))));
        list.push((entry, Action::Call(Builtin::EnterAllocator, kind.0)));
        // A tail call has no result yet, so it is left to its callee.
        list.extend(exits(flow).map(|exit| match kind.has(Role::Size) && !flow.tail_calls.contains(&exit.offset) {
            true => (exit, Action::PassOperand(Builtin::LeaveAllocator, kind.0)),
            false => (exit, Action::Call(Builtin::LeaveAllocator, AllocatorKind::NONE.0)),
        }));
    }
}
