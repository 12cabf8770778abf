//! `fields`, and the methods that give a message's own.

use stoker::component::Resource;

use super::Interface;
use crate::message::{Fields, HeaderError};

type This = Resource<Fields>;

pub(super) fn define<T>(types: &mut Interface<'_, T>) {
    types.resource::<Fields>("fields");
    types.func("[constructor]fields", |view, ()| view.push(Fields::new(view.http)));
    types.func("[static]fields.from-list", |view, (entries,): (Vec<(String, Vec<u8>)>,)| {
        let mut fields = Fields::new(view.http);
        for (name, value) in entries {
            if let Err(error) = fields.append(&name, value)? {
                return Ok(Err::<This, HeaderError>(error));
            }
        }
        view.push(fields).map(Ok)
    });
    types.func("[method]fields.get", |view, (this, name): (This, String)| Ok(view.get(&this)?.get(&name)));
    types.func("[method]fields.has", |view, (this, name): (This, String)| Ok(view.get(&this)?.has(&name)));
    types.func("[method]fields.set", |view, (this, name, values): (This, String, Vec<Vec<u8>>)| {
        view.get(&this)?.set(&name, values)
    });
    types.func("[method]fields.delete", |view, (this, name): (This, String)| view.get(&this)?.set(&name, Vec::new()));
    types.func("[method]fields.append", |view, (this, name, value): (This, String, Vec<u8>)| {
        view.get(&this)?.append(&name, value)
    });
    types.getter("[method]fields.entries", Fields::entries);
    types.func("[method]fields.clone", |view, (this,): (This,)| {
        let copy = view.wasi.table().get(&this)?.mutable_copy(view.http)?;
        view.push(copy)
    });
}

impl<T> Interface<'_, T> {
    pub(super) fn headers<M: 'static>(&mut self, name: &str, of: fn(&M) -> &Fields) {
        self.func(name, move |view, (message,): (Resource<M>,)| {
            let copy = of(view.wasi.table().get(&message)?).immutable_copy(view.http)?;
            view.push(copy)
        });
    }
}
