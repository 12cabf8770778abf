//! Passing values from one component instance straight to another, with nothing built in between.

use stoker_runtime::Bits;

use super::{Fields, LiftContext, LowerContext, Place, Scalar, Side, Span, Text};
use crate::Result;
use crate::component::Type;

pub(crate) struct Transfer<'a, 'b> {
    pub source: Side,
    pub source_flat: &'a [Bits],
    pub target: &'a mut LowerContext<'b>,
}

impl Transfer<'_, '_> {
    #[inline]
    pub fn source(&mut self) -> LiftContext<'_> {
        self.target.cx.lifting(self.source, self.source_flat)
    }

    /// Both sides have the same type, since a tree's resources are numbered once for all its instances.
    pub fn value(&mut self, ty: &Type, from: Place, to: Place) -> Result<()> {
        match ty {
            Type::Bool => self.scalar::<bool>(from, to),
            Type::S8 => self.scalar::<i8>(from, to),
            Type::U8 => self.scalar::<u8>(from, to),
            Type::S16 => self.scalar::<i16>(from, to),
            Type::U16 => self.scalar::<u16>(from, to),
            Type::S32 | Type::U32 | Type::Float32 => self.scalar::<u32>(from, to),
            Type::S64 | Type::U64 | Type::Float64 => self.scalar::<u64>(from, to),
            Type::Char => self.scalar::<char>(from, to),
            Type::String => self.string(from, to),
            Type::List(list) => self.list(list.ty(), from, to),
            Type::Record(_) | Type::Tuple(_) => {
                let mut fields = Fields::new(ty, from).zip(Fields::new(ty, to));
                fields.try_for_each(|((field, from), (_, to))| self.value(field, from, to))
            }
            Type::Variant(_) | Type::Enum(_) | Type::Option(_) | Type::Result(_) => {
                let members = ty.members().expect("it is a compound type");
                let case = self.source().case(from, members.cases())?;
                self.target.case(to, members.cases(), case);
                let Some(payload) = members.payload(case) else { return Ok(()) };
                self.value(payload, from.payload(members.layout), to.payload(members.layout))
            }
            Type::Flags(flags) => {
                let bits = self.source().flags(from, flags.names().len());
                self.target.flags(to, flags.names().len(), bits);
                Ok(())
            }
            Type::Own(_) | Type::Borrow(_) => {
                let rep = self.source().handle(ty, from)?;
                self.target.handle(ty, to, rep)
            }
        }
    }

    fn scalar<T: Scalar>(&mut self, from: Place, to: Place) -> Result<()> {
        let value: T = self.source().scalar(from)?;
        self.target.scalar(to, value);
        Ok(())
    }

    fn list(&mut self, element: &Type, from: Place, to: Place) -> Result<()> {
        let layout = element.layout();
        let source = self.source().list(from, layout)?;
        let target = self.target.list(to, source.len, layout)?;
        if layout.is_plain {
            self.copy(source, target);
            return Ok(());
        }
        (0..source.len).try_for_each(|index| self.value(element, source.place(index), target.place(index)))
    }

    fn string(&mut self, from: Place, to: Place) -> Result<()> {
        let encoding = self.target.side.options.encoding;
        let mut source = self.source();
        let string = source.string_span(from)?;
        if string.form.is_kept_by(encoding) {
            string.text(source.memory)?;
            let target = self.target.list(to, string.span.len, string.form.unit())?;
            self.copy(string.span, target);
            return Ok(());
        }
        // Transcoding calls realloc as it goes, so it works from a copy.
        source.charge(string.span.bytes().len())?;
        let bytes = source.memory[string.span.bytes()].to_vec();
        self.target.string(to, Text::new(string.form, &bytes)?)
    }

    /// The store lends one memory at a time, so the bytes go through a buffer that stays in the processor's cache.
    fn copy(&mut self, source: Span, target: Span) {
        let mut buffer = [0; 1024];
        let (source, target) = (source.bytes(), target.bytes());
        for offset in (0..source.len()).step_by(buffer.len()) {
            let len = buffer.len().min(source.len() - offset);
            buffer[..len].copy_from_slice(&self.source().memory[source.start + offset..][..len]);
            self.target.memory()[target.start + offset..][..len].copy_from_slice(&buffer[..len]);
        }
    }
}
