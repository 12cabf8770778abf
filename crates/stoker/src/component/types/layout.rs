//! How the canonical ABI lays a type out. Rust's types get theirs at compile time, and a component's when it is loaded.

/// The room that a value takes, in memory and as core values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) size: u32,
    pub(crate) align: u32,
    /// How many core values it is flattened to.
    pub(crate) flat: u32,
    /// Whether any bytes are a value, and none of them is padding. Such a value can simply be copied.
    pub(crate) is_plain: bool,
    pub(crate) has_handles: bool,
    /// Whether the Rust type goes on pointing into the guest's memory once it is lifted.
    pub(crate) has_views: bool,
}

const fn max(a: u32, b: u32) -> u32 {
    if a > b { a } else { b }
}

impl Layout {
    pub(crate) const HANDLE: Self = Self { has_handles: true, ..Self::scalar(4) };
    pub(crate) const STRING: Self = Self::list(Self::number(1));
    const UNIT: Self = Self { size: 0, flat: 0, ..Self::number(1) };

    pub(crate) const fn scalar(size: u32) -> Self {
        Self { size, align: size, flat: 1, is_plain: false, has_handles: false, has_views: false }
    }

    pub(crate) const fn number(size: u32) -> Self {
        Self { is_plain: true, ..Self::scalar(size) }
    }

    pub(crate) const fn list(element: Self) -> Self {
        Self { size: 8, flat: 2, ..Self::scalar(4) }.holding(element)
    }

    pub(crate) const fn view(self) -> Self {
        Self { has_views: true, ..self }
    }

    const fn holding(self, member: Self) -> Self {
        Self {
            has_handles: self.has_handles || member.has_handles,
            has_views: self.has_views || member.has_views,
            ..self
        }
    }

    /// Of a record or a tuple.
    pub const fn record(mut fields: &[Self]) -> Self {
        let (mut record, mut unpadded) = (Self::UNIT, 0);
        while let [field, rest @ ..] = fields {
            record = record.holding(*field);
            record.size = record.size.next_multiple_of(field.align) + field.size;
            record.align = max(record.align, field.align);
            record.flat += field.flat;
            record.is_plain &= field.is_plain;
            unpadded += field.size;
            fields = rest;
        }
        record.size = record.size.next_multiple_of(record.align);
        record.is_plain &= record.size == unpadded;
        record
    }

    /// Of a variant, an enum, an option or a result.
    ///
    /// A discriminant's size is its alignment, so the payload's offset is always the alignment of the whole.
    pub const fn variant(cases: usize, mut payloads: &[Self]) -> Self {
        let (mut variant, mut payload_size) = (Self::scalar(Self::discriminant_size(cases)), 0);
        while let [payload, rest @ ..] = payloads {
            variant = variant.holding(*payload);
            variant.align = max(variant.align, payload.align);
            variant.flat = max(variant.flat, 1 + payload.flat);
            payload_size = max(payload_size, payload.size);
            payloads = rest;
        }
        variant.size = variant.align + payload_size.next_multiple_of(variant.align);
        variant
    }

    /// Of so many flags.
    pub const fn flags(count: usize) -> Self {
        Self::scalar((count as u32).div_ceil(8).next_power_of_two())
    }

    #[inline]
    pub(crate) const fn discriminant_size(cases: usize) -> u32 {
        match cases {
            ..=0x100 => 1,
            0x101..=0x1_0000 => 2,
            _ => 4,
        }
    }
}
