//! Telling subscribers of events.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::{Event, Topic, Topics};

/// Hears events. The [`Policy`](crate::Policy) is one: that is how it learns what the VM has done.
pub trait Subscriber {
    /// Takes an event, with the time since the VM started.
    fn notify(&mut self, now: Duration, event: &Event);
}

type Hook<C> = Arc<dyn Fn(&C) + Send + Sync>;

/// An embedder's callbacks, each for some topics. `C` is whatever the VM wraps an event in.
pub struct Hooks<C> {
    hooks: Vec<(Topics, Hook<C>)>,
    wanted: Topics,
}

impl<C> Hooks<C> {
    /// Adds a callback. It may be called on any thread.
    pub fn subscribe(&mut self, topics: Topics, hook: impl Fn(&C) + Send + Sync + 'static) {
        self.wanted = self.wanted | topics;
        self.hooks.push((topics, Arc::new(hook)));
    }

    /// Whether any callback wants a topic. If not, a VM need not describe its events.
    #[inline]
    pub fn wants(&self, topic: Topic) -> bool {
        self.wanted.intersects(topic.into())
    }

    /// Calls those that want `event`, with what `wrap` makes of it. That is not called if there are none.
    #[inline]
    pub fn publish(&self, event: Event, wrap: impl FnOnce(Event) -> C) {
        let topics = event.topics();
        if self.wanted.intersects(topics) {
            let wrapped = wrap(event);
            self.hooks.iter().filter(|hook| hook.0.intersects(topics)).for_each(|hook| hook.1(&wrapped));
        }
    }
}

impl<C> Default for Hooks<C> {
    fn default() -> Self {
        Self { hooks: Vec::new(), wanted: Topics::NONE }
    }
}

impl<C> Clone for Hooks<C> {
    fn clone(&self) -> Self {
        Self { hooks: self.hooks.clone(), wanted: self.wanted }
    }
}

impl<C> fmt::Debug for Hooks<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hooks").field(&self.wanted).finish()
    }
}
