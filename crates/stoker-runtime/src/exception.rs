//! Tags, and throwing an exception.
//!
//! An exception is an object whose type is its tag's, and whose fields are its payload. A throw first finds the frame that
//! catches it, and only then discards those in between, so one that is not caught still has its backtrace.

use std::sync::Arc;

use stoker_abi::ANY_TAG;
use stoker_abi::layout::Object;
use stoker_module::{FuncType, Kind};

use crate::heap::{self, header};
use crate::stubs::{self, Registers};
use crate::walk::Top;
use crate::{Activity, Bits, Cause, Error, InstanceId, Store, TagId};

pub(crate) struct Tag {
    pub type_id: u32,
    /// The instance that defines it and its index there, unless the host made it.
    pub owner: Option<(InstanceId, u32)>,
}

/// Where an exception is caught.
struct Landing {
    /// How many frames of machine code are discarded.
    discarded: usize,
    address: usize,
    fp: usize,
    sp: usize,
}

impl Store {
    /// Makes a tag that belongs to no instance. Its exceptions carry the parameters of `ty`.
    pub fn new_tag(&mut self, ty: &FuncType) -> TagId {
        let type_id = self.types.intern(ty);
        self.meet_type(type_id);
        self.tags.push(Tag { type_id, owner: None })
    }

    /// A tag's type.
    pub fn tag_type(&self, id: TagId) -> &Arc<FuncType> {
        &self.heap.ty(self.tags[id].type_id).signature
    }

    /// What the module that defines a tag calls it. It may hold any character.
    pub fn tag_name(&self, id: TagId) -> Option<String> {
        self.tags[id].owner.map(|(instance, index)| self.code_of(instance).module().tag_name(index))
    }

    /// Makes an exception, and returns a handle. `payload` must be as long as the tag's parameters.
    pub fn new_exception(&mut self, tag: TagId, payload: &[Bits]) -> Result<Bits, Error> {
        let type_id = self.tags[tag].type_id;
        self.reserve(self.heap.ty(type_id).definition.size.into())?;
        let fields = self.heap.ty(type_id).definition.fields.iter().enumerate();
        let lowered = fields.map(|(index, &field)| Ok((field, self.lower(field.value_type(), payload[index])?)));
        let lowered: Vec<_> = lowered.collect::<Result<_, Error>>()?;
        let exception = self.place(Object { type_id, extra: tag.0 });
        for (field, raw) in lowered {
            // SAFETY: the field is the new object's, and `lower` has checked the value.
            unsafe { heap::write(field.address(exception, 0), field.bytes(), raw) };
        }
        Ok(self.lift_object(exception))
    }

    /// The tag of the exception that a handle is for.
    pub fn exception_tag(&self, handle: Bits) -> Result<TagId, Error> {
        let (_, Object { type_id, extra }) = self.resolve(handle)?;
        assert_eq!(self.heap.ty(type_id).definition.kind, Kind::Func, "the handle is not for an exception");
        Ok(TagId(extra))
    }

    /// Changes `registers` so that the exit goes on in the frame that catches an exception. If no frame of this activation
    /// does, the cause holds the exception's address.
    ///
    /// # Safety
    /// `registers` must be those of a call from this store's code, and `exception` must be one.
    pub(crate) unsafe fn throw(&mut self, registers: &mut Registers, exception: usize) -> Result<(), Cause> {
        // SAFETY: promised by the caller.
        let (top, tag) = unsafe { (Top::at(registers.caller_sp()), TagId(header(exception).extra)) };
        // SAFETY: as above.
        let landing = unsafe { self.find_landing(top, tag) };
        self.report(Activity::Thrown { tag, is_caught: landing.is_some() });
        let Landing { discarded, address, fp, sp } = landing.ok_or(Cause::Exception(exception as Bits))?;

        if self.options.counting || self.options.contexts || self.options.limits_depth {
            // The frame that catches stops too, and enters its function again by the edge of a clause. No function with
            // a handler is inlined, so every function that is inlined at its call is abandoned.
            // SAFETY: the frames are still on the stack.
            let abandoned = unsafe { self.stop_frames(top, discarded + 1) } - 1;
            self.shared.depth_left.update(|left| left + abandoned as i64);
            if let Some(contexts) = &self.contexts {
                contexts.unwind(
                    &self.shared,
                    self.shared.context_top.get() - abandoned * size_of::<usize>(),
                    self.meter,
                );
            }
        }
        self.buffer(0).set(exception as u128);
        (registers.r10, registers.r11) = (sp as u64, address as u64);
        // SAFETY: the frame's own table has said where it catches, and with what stack.
        unsafe { top.redirect(stubs::landing(), fp) };
        Ok(())
    }

    /// # Safety
    /// The frames from `top` up must be on the stack.
    unsafe fn find_landing(&self, top: Top, tag: TagId) -> Option<Landing> {
        // SAFETY: promised by the caller.
        unsafe { self.chain(top) }.enumerate().find_map(|(discarded, (module, Top { pc, fp, .. }))| {
            self.modules[module].code.at_safepoint(pc, |tables, safepoint, code| {
                let catches = |entry: i32| {
                    // SAFETY: a function with handlers keeps its context there.
                    let instance = || unsafe {
                        self.instance_at(*(fp.wrapping_add_signed(tables.context as isize) as *const usize))
                    };
                    entry == ANY_TAG || self.instances[instance()].tags[entry as usize] == tag
                };
                let (address, sp) = (code + safepoint.landing as usize, fp - tables.frame_size as usize);
                tables.items(safepoint.tags).any(catches).then_some(Landing { discarded, address, fp, sp })
            })?
        })
    }
}
