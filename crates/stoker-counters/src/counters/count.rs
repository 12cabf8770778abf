//! The runtime's side: counting from Rust, with no slot between.

use std::fmt::Display;

use super::Counters;
use crate::selection::Candidate;
use crate::sites::family::Family;
use crate::sites::fidelity::Fidelity;
use crate::sites::site::{Location, Request};
use crate::syntax::error::Error;
use crate::syntax::name;
use crate::totals::aggregation::Aggregation;
use crate::totals::registry::Kind;

impl Counters {
    /// Adds 1 to a dynamic counter of a declared family, if it is on. `fill` is as for [`Family::name`], and the name
    /// is built only if the family could be selected.
    #[inline]
    pub fn bump(&self, family: &Family, fill: &[&str]) {
        if self.may_select(Kind::Dynamic, family.prefix(), family.fidelity()) {
            let added = self.count(Kind::Dynamic, &Request::new(&family.name(fill), family.fidelity()), None, 1);
            debug_assert!(added.is_ok(), "a checked template stays well-formed when filled: {added:?}");
        }
    }

    /// Adds `delta` to a counter, as one hit, if it is on. The name is not formatted if the registry has no pattern.
    ///
    /// # Errors
    ///
    /// The name is malformed.
    #[inline]
    pub fn add(&self, kind: Kind, name: impl Display, fidelity: Fidelity, delta: i64) -> Result<(), Error> {
        if !self.0.selection.has_pattern(kind) {
            return Ok(());
        }
        self.count(kind, &Request { delta, ..Request::new(&name.to_string(), fidelity) }, None, 1)
    }

    /// Adds hits that the VM worked out for itself, such as opcode counts rebuilt from a probe plan, as if a site with
    /// this request had been passed `hits` times. A location gives them breakdowns. The static delta is not used.
    ///
    /// Pass only the hits since the previous call. These counters have no slot for a reset to look at, so the VM must
    /// watch [`resets`](Self::resets): when that changes, it rebuilds its counts as soon as it can and discards them.
    ///
    /// # Errors
    ///
    /// The name is malformed.
    pub fn add_derived(&self, request: &Request<'_>, location: Option<&Location<'_>>, hits: u64) -> Result<(), Error> {
        if !self.0.selection.has_pattern(Kind::Dynamic) || location.is_some_and(|at| self.excludes(at.function)) {
            return Ok(());
        }
        self.count(Kind::Dynamic, request, location, hits)
    }

    /// Counts one hit of a site whose action is [`Record`](crate::Action::Record): its totals and its buckets both.
    pub fn record(&self, aggregation: &Aggregation, value: i64) {
        let mut state = self.lock();
        for term in aggregation.terms() {
            term.add(state.registry(Kind::Dynamic), value, 1, self.0.granularity);
        }
    }

    fn count(
        &self,
        kind: Kind,
        request: &Request<'_>,
        location: Option<&Location<'_>>,
        hits: u64,
    ) -> Result<(), Error> {
        let name = &name::accept(request.name)?;
        if self.0.selection.matches(kind, name) {
            let candidate = Candidate { kind, name, fidelity: request.fidelity, weight: request.delta, location };
            self.add_hits(&mut self.lock(), &candidate, hits);
        }
        Ok(())
    }
}
