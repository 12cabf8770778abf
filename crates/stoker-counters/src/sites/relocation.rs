//! How cached code refers to its counters.

use serde::{Deserialize, Serialize};

use crate::sites::fidelity::Fidelity;
use crate::sites::site::{Location, Request, Site, Step};

/// A [`Site`] in a form that outlives the process: names and numbers, with no address or index.
///
/// Store one with cached code for each site, also for those that needed no code, since their static deltas are
/// replayed. [`Counters::load`](crate::Counters::load) brings it back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relocation {
    function: Box<str>,
    offset: u32,
    body: Box<str>,
    tier: Box<str>,
    step: Step,
    requests: Vec<StoredRequest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredRequest {
    name: Box<str>,
    fidelity: Fidelity,
    delta: i64,
    static_delta: i64,
}

impl From<&Site<'_>> for Relocation {
    fn from(site: &Site<'_>) -> Self {
        let Location { function, offset, body, tier } = site.location;
        let requests = site.requests.iter().map(|&Request { name, fidelity, delta, static_delta }| StoredRequest {
            name: name.into(),
            fidelity,
            delta,
            static_delta,
        });
        Self {
            function: function.into(),
            offset,
            body: body.into(),
            tier: tier.into(),
            step: site.step,
            requests: requests.collect(),
        }
    }
}

impl Relocation {
    pub(crate) fn with_site<T>(&self, use_site: impl FnOnce(&Site<'_>) -> T) -> T {
        let location = Location { function: &self.function, offset: self.offset, body: &self.body, tier: &self.tier };
        let requests = self.requests.iter().map(|&StoredRequest { ref name, fidelity, delta, static_delta }| Request {
            name,
            fidelity,
            delta,
            static_delta,
        });
        use_site(&Site { location, step: self.step, requests: &requests.collect::<Vec<_>>() })
    }
}
