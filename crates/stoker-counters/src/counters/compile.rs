//! The compiler's side: sites, relocations and the gate.

use super::Counters;
use crate::selection::Candidate;
use crate::sites::relocation::Relocation;
use crate::sites::site::Site;
use crate::syntax::error::Error;
use crate::syntax::name;
use crate::totals::aggregation::Aggregation;
use crate::totals::registry::Kind;

#[derive(Clone, Copy)]
enum Origin {
    /// Code is about to be generated, if the gate and the limit allow.
    Compiler,
    /// The code exists, and code that counts goes on counting.
    Cache,
}

impl Counters {
    /// Offers a site that is being compiled. Its static deltas are counted now. The result says what code to emit, and
    /// is `None` if there should be none: no dynamic counter is on, the gate is closed, or the site limit is reached.
    ///
    /// # Errors
    ///
    /// A name is malformed, and then nothing is counted. With no pattern at all, names are not examined.
    #[inline]
    pub fn site(&self, site: &Site<'_>) -> Result<Option<Aggregation>, Error> {
        if self.is_on() { self.resolve(site, Origin::Compiler) } else { Ok(None) }
    }

    /// Creates the counters of a site in cached code, and replays its static deltas. Under the options that the code
    /// was compiled with, the aggregation has the same action as it had then. The gate and the site limit do not apply.
    ///
    /// # Errors
    ///
    /// A name in the relocation is malformed.
    pub fn load(&self, relocation: &Relocation) -> Result<Option<Aggregation>, Error> {
        relocation.with_site(|site| self.resolve(site, Origin::Cache))
    }

    /// Opens or closes the gate, which starts open. While it is closed, sites get no code. Code that already counts
    /// goes on counting, and so do static counters.
    pub fn set_gate_open(&self, open: bool) {
        self.lock().gate_closed = !open;
    }

    /// Whether the gate is open. A VM should ask before it adds instrumentation of its own, for derived counters.
    pub fn is_gate_open(&self) -> bool {
        !self.lock().gate_closed
    }

    fn resolve(&self, site: &Site<'_>, origin: Origin) -> Result<Option<Aggregation>, Error> {
        let selection = &self.0.selection;
        let mut matched = Vec::new();
        for request in site.requests {
            let name = name::accept(request.name)?;
            if request.static_delta != 0 && selection.matches(Kind::Static, &name) {
                matched.push((Kind::Static, name.clone(), request.fidelity, request.static_delta));
            }
            if selection.matches(Kind::Dynamic, &name) {
                matched.push((Kind::Dynamic, name, request.fidelity, request.delta));
            }
        }
        if matched.is_empty() || selection.excludes(site.location.function) {
            return Ok(None);
        }

        let state = &mut *self.lock();
        let mut terms = Vec::new();
        for &(kind, ref name, fidelity, weight) in &matched {
            let candidate = Candidate { kind, name, fidelity, weight, location: Some(&site.location) };
            match kind {
                Kind::Static => self.add_hits(state, &candidate, 1),
                Kind::Dynamic => selection.expand(state.registry(kind), &candidate, &mut terms),
            }
        }
        let next = state.sites_inserted + 1;
        Ok(match origin {
            Origin::Cache => Aggregation::new(terms, site.step, None),
            Origin::Compiler if state.gate_closed || self.0.site_limit.is_some_and(|limit| next > limit) => None,
            Origin::Compiler => Aggregation::new(terms, site.step, Some(next)).inspect(|_| state.sites_inserted = next),
        })
    }
}
