//! A profile as JSON. The keys are a stable interface: more may be added, and none may change.

use std::io::{self, Write};

use stoker_counters::is_unprintable;

use crate::{Bound, CallSite, Ending, FunctionId, FunctionProfile, ModuleInfo, Profile, Run, Stacks};

/// Objects and arrays that lie within fewer than this many others have a line for each member.
const SPREAD_DEPTH: usize = 3;

impl Profile {
    /// Writes every count as one JSON object and a newline. The writer should be buffered.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut json = Json { profile: self, out, depth: 0, first: true };
        json.object(|json| {
            json.number("instructions", self.instructions())?;
            json.key("run")?.run(&self.run)?;
            json.key("modules")?.objects(&self.modules, Json::module)?;
            json.key("opcodes")?.counts(self.opcodes())?;
            json.key("functions")?.objects(&self.functions, Json::function)?;
            self.stacks.iter().try_for_each(|stacks| json.key("stacks")?.stacks(stacks))
        })?;
        writeln!(out)
    }
}

/// Streams the document, which for a large program has millions of objects.
struct Json<'a> {
    profile: &'a Profile,
    out: &'a mut dyn Write,
    /// How many objects and arrays are open.
    depth: usize,
    /// Whether the innermost of them is still empty.
    first: bool,
}

/// What the document says.
impl Json<'_> {
    fn run(&mut self, run: &Run) -> io::Result<()> {
        let (ending, message) = match &run.ending {
            Ending::Returned => ("returned", None),
            Ending::Exited(_) => ("exited", None),
            Ending::Trapped(message) => ("trapped", Some(message)),
            Ending::OutOfFuel => ("out_of_fuel", None),
            Ending::TimedOut => ("timed_out", None),
            Ending::Interrupted => ("interrupted", None),
            Ending::Failed(message) => ("failed", Some(message)),
            Ending::Unknown => ("unknown", None),
        };
        self.object(|json| {
            json.number("count", run.count)?;
            json.key("ending")?.string(ending)?;
            if let Ending::Exited(status) = run.ending {
                json.number("status", status)?;
            }
            json.optional_string("message", message.map(String::as_str))?;
            json.flag("deterministic", run.deterministic)?;
            json.flag("read_clock", run.read_clock)?;
            json.flag("read_random", run.read_random)?;
            json.flag("read_metadata", run.read_metadata)?;
            json.flag("estimated", run.sample_period.is_some())?;
            run.sample_period.map_or(Ok(()), |period| json.number("sample_period", period))
        })
    }

    /// The path is left out, because it differs between two checkouts that ran the same thing.
    fn module(&mut self, module: &ModuleInfo) -> io::Result<()> {
        self.optional_string("module", module.preload.as_deref())?;
        self.key("blake3")?.string(&blake3::Hash::from(module.hash).to_hex())?;
        self.number("imported_functions", module.imported_functions)?;
        self.number("defined_functions", module.defined_functions)
    }

    fn function(&mut self, function: &FunctionProfile) -> io::Result<()> {
        self.id(function.id)?;
        self.key("name")?.string(&function.name)?;
        self.number("calls", function.calls)?;
        self.number("instructions", function.instructions)?;
        let opcodes = self.profile.opcodes_of(function);
        self.key("opcodes")?.counts(opcodes)?;
        self.key("blocks")?.objects(&function.blocks, |json, block| {
            json.number("offset", block.offset)?;
            json.number("length", block.length)?;
            json.number("count", block.count)
        })?;
        self.key("stops")?.objects(&function.stops, |json, stop| {
            json.number("offset", stop.offset)?;
            json.number("frames", stop.frames)
        })?;
        self.key("branches")?.objects(&function.branches, |json, branch| {
            json.number("offset", branch.offset)?;
            json.number("taken", branch.taken)?;
            json.number("not_taken", branch.not_taken)
        })?;
        self.key("switches")?.objects(&function.switches, |json, switch| {
            json.number("offset", switch.offset)?;
            json.key("arms")?.array(&switch.arms, |json, count| write!(json.out, "{count}"))
        })?;
        self.key("loops")?.objects(&function.loops, |json, it| {
            json.number("offset", it.offset)?;
            json.number("depth", it.depth)?;
            json.number("entries", it.entries)?;
            json.number("iterations", it.iterations)?;
            json.number("instructions", it.instructions)
        })?;
        self.key("call_sites")?.objects(&function.call_sites, Self::call_site)?;
        let casts = self.profile.casts.range((function.id, 0)..=(function.id, u32::MAX));
        if casts.clone().next().is_none() {
            return Ok(());
        }
        self.key("casts")?.objects(casts, |json, (&(_, offset), types)| {
            json.number("offset", offset)?;
            json.key("types")?.counts(types.iter().map(|(name, &count)| (name.as_str(), count)))
        })
    }

    fn call_site(&mut self, site: &CallSite) -> io::Result<()> {
        self.number("offset", site.offset)?;
        self.flag("indirect", site.indirect)?;
        self.key("targets")?.objects(&site.targets, |json, target| {
            json.id(target.function)?;
            json.number("count", target.count)
        })
    }

    fn stacks(&mut self, stacks: &Stacks) -> io::Result<()> {
        self.object(|json| {
            json.key("depth_bound")?.bound(stacks.depth_bound)?;
            json.key("size_bound")?.bound(stacks.size_bound)?;
            json.key("inclusive")?.objects(stacks.inclusive(), |json, (function, instructions)| {
                json.id(function)?;
                json.number("instructions", instructions)
            })?;
            json.key("contexts")?.objects(&stacks.contexts, |json, context| {
                context.parent.map_or(Ok(()), |parent| json.number("parent", parent))?;
                json.id(context.function)?;
                json.number("calls", context.calls)?;
                json.number("instructions", context.instructions)
            })
        })
    }

    fn bound(&mut self, bound: Bound) -> io::Result<()> {
        self.object(|json| {
            json.number("limit", bound.limit)?;
            json.flag("reached", bound.reached)
        })
    }

    fn id(&mut self, id: FunctionId) -> io::Result<()> {
        self.number("index", id.index)?;
        self.optional_string("module", self.profile.preload(id))
    }

    fn counts<'k>(&mut self, counts: impl IntoIterator<Item = (&'k str, u64)>) -> io::Result<()> {
        self.object(|json| counts.into_iter().try_for_each(|(key, count)| json.number(key, count)))
    }
}

/// How it is spelt.
impl Json<'_> {
    fn object(&mut self, members: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.enclose(*b"{}", members)
    }

    fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.enclose(*b"[]", |json| items.into_iter().try_for_each(|item| write(json.member()?, item)))
    }

    fn objects<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        members: impl Fn(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.array(items, |json, item| json.object(|json| members(json, item)))
    }

    fn enclose(&mut self, [open, close]: [u8; 2], members: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.out.write_all(&[open])?;
        (self.depth, self.first) = (self.depth + 1, true);
        members(self)?;
        self.depth -= 1;
        if !self.first && self.depth < SPREAD_DEPTH {
            self.new_line()?;
        }
        self.first = false;
        self.out.write_all(&[close])
    }

    /// Begins the next member of the innermost object or array.
    fn member(&mut self) -> io::Result<&mut Self> {
        let spread = self.depth <= SPREAD_DEPTH;
        if !std::mem::take(&mut self.first) {
            self.out.write_all(if spread { b"," } else { b", " })?;
        }
        if spread {
            self.new_line()?;
        }
        Ok(self)
    }

    fn new_line(&mut self) -> io::Result<()> {
        write!(self.out, "\n{:1$}", "", 2 * self.depth)
    }

    fn key(&mut self, key: &str) -> io::Result<&mut Self> {
        self.member()?.string(key)?;
        self.out.write_all(b": ")?;
        Ok(self)
    }

    fn number(&mut self, key: &str, value: impl Into<u64>) -> io::Result<()> {
        write!(self.key(key)?.out, "{}", value.into())
    }

    fn flag(&mut self, key: &str, value: bool) -> io::Result<()> {
        write!(self.key(key)?.out, "{value}")
    }

    fn optional_string(&mut self, key: &str, value: Option<&str>) -> io::Result<()> {
        value.map_or(Ok(()), |value| self.key(key)?.string(value))
    }

    /// Escapes more than JSON demands, because the document is often printed on a terminal.
    fn string(&mut self, text: &str) -> io::Result<()> {
        self.out.write_all(b"\"")?;
        let mut written = 0;
        for (at, c) in text.char_indices().filter(|&(_, c)| c == '"' || c == '\\' || is_unprintable(c)) {
            self.out.write_all(&text.as_bytes()[written..at])?;
            match c {
                '"' | '\\' => write!(self.out, "\\{c}")?,
                _ => c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(self.out, "\\u{unit:04x}"))?,
            }
            written = at + c.len_utf8();
        }
        self.out.write_all(&text.as_bytes()[written..])?;
        self.out.write_all(b"\"")
    }
}
