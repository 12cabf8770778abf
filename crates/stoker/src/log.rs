//! Telling the embedder's hooks what the engine does, in words.

use stoker_policy::{Event, MethodId, Topic};
use stoker_runtime::CodeKind;

/// Where events go.
pub(crate) trait Log: Send + Sync {
    /// Whether any hook wants a topic.
    fn wants(&self, topic: Topic) -> bool;

    fn publish(&self, event: Event);
}

impl dyn Log {
    /// Publishes a line of text, which is made only if some hook wants it.
    pub fn note(&self, topic: Topic, method: Option<MethodId>, text: impl FnOnce() -> String) {
        if self.wants(topic) {
            self.publish(Event::Note { topic, method, text: text() });
        }
    }
}

/// What counters and logs call each kind of code.
pub(crate) fn tier_name(kind: CodeKind) -> &'static str {
    match kind {
        CodeKind::Baseline => "baseline",
        CodeKind::Profiled => "profiled",
        CodeKind::Portable => "portable",
        CodeKind::Optimized => "opt",
        CodeKind::Osr(_) => "osr",
    }
}
