//! Making an instance.

use std::sync::Arc;

use stoker_abi::Trap;
use stoker_module::ConstExpr;

use super::Store;
use crate::objects::{Elements, Instance, Linked, Progress, Tag, apply_segments, check_imports, evaluate, link};
use crate::{Activity, Error, Host, Import, InstanceId, LoadedModule};

impl Store {
    /// Makes an instance. Its segments are not yet [applied](Self::apply_segments).
    ///
    /// A module that is new to the store may be given the next number even if this fails.
    pub fn instantiate(
        &mut self,
        host: &mut dyn Host,
        module: &Arc<LoadedModule>,
        imports: &[Import<'_>],
    ) -> Result<InstanceId, Error> {
        if !Arc::ptr_eq(&self.heap.registry, &module.registry) {
            return Err(Error::ForeignEngine);
        }
        self.heap.meet_type(module.type_ids.all().iter().copied().max().unwrap_or_default());
        check_imports(&self.objects, &self.heap, self.host_type, module, imports)?;
        self.objects.charge_imports(imports)?;
        // Constant expressions collect only at the heap's limit.
        if self.heap.is_nearly_full() {
            self.collect(host);
        }

        let objects = &mut self.objects;
        let known = objects.modules.iter().position(|linked| Arc::ptr_eq(&linked.module, module));
        let (number, id) = (known.unwrap_or(objects.modules.len()), objects.instances.len().into());
        let after = |last: &Linked| last.first_function.wrapping_add(last.module.module().functions.len() as u32);
        let first_function = match known {
            Some(number) => objects.modules[number].first_function,
            None => objects.modules.last().map_or(0, after),
        };
        let instance = Instance::new(module, number, id, first_function, self.shared.address(), &mut objects.memories)?;
        let activity = Activity::Instantiated { is_mapped: instance.is_mapped(), is_reused: instance.is_reused };
        // SAFETY: the store keeps the context until its execution state has been dropped.
        unsafe { self.exec.interrupts.add_context(instance.context().address(), Arc::as_ptr(module).addr()) };
        objects.instances.add(instance);
        if known.is_none() {
            let user = module.code().add_user(&self.exec.interrupts);
            self.exec.has_evictable_code |= user.is_some();
            objects.modules.push(Linked { module: module.clone(), first_function, user });
        }
        // SAFETY: the imports have been checked.
        unsafe { link(objects, id, imports) };
        host.report(self, activity);
        if self.options.allocations {
            self.traces.prepare(&self.options)?;
            self.heap.followed.follow_constants();
        }
        let defined = self.define(host, id, module);
        self.count_constants();
        defined?;
        self.objects.instances[id].progress = Progress::Defined;
        Ok(id)
    }

    /// Copies an instance's active segments. After a trap, those before it stay copied, as the specification asks.
    pub fn apply_segments(&mut self, id: InstanceId) -> Result<(), Error> {
        apply_segments(&mut self.objects, &mut self.heap, id)
    }

    fn define(&mut self, host: &mut dyn Host, id: InstanceId, loaded: &LoadedModule) -> Result<(), Error> {
        let module = loaded.module();
        for (index, &ty) in (0..).zip(&module.tags).skip(module.imported.tags as usize) {
            let tag = self.objects.tags.add(Tag { type_id: loaded.type_ids.id(ty), owner: Some((id, index)) });
            self.objects.instances[id].add_tag(tag);
        }
        for value in &module.global_values {
            let global = self.objects.instances[id].next_global();
            // SAFETY: validation has checked the expression's type.
            unsafe { global.set(self.evaluate(host, id, value)?) };
            self.objects.instances[id].globals.push(self.objects.globals.add(global));
        }
        for (&ty, fill) in module.tables[module.imported.tables as usize..].iter().zip(&module.table_fills) {
            let fill = self.evaluate(host, id, fill)? as u64;
            let instance = &mut self.objects.instances[id];
            // SAFETY: as above.
            let table =
                unsafe { self.objects.tables.add(loaded.type_ids.table(ty), fill, instance.next_table_extent()) }?;
            instance.tables.push(table);
        }
        for &limits in &module.memories[module.imported.memories as usize..] {
            self.objects.instances[id].define_memory(limits, &mut self.objects.memories)?;
        }
        module.elements.iter().try_for_each(|segment| self.define_elements(host, id, &segment.items))
    }

    /// Evaluates an element segment if it may make objects, since each must be made just once.
    fn define_elements(&mut self, host: &mut dyn Host, id: InstanceId, items: &[ConstExpr]) -> Result<(), Error> {
        let instance = &mut self.objects.instances[id];
        if instance.is_next_segment_plain(items) {
            instance.elements.push(Elements::Unevaluated);
            return Ok(());
        }
        // The references go straight into the instance, where a collection for a later one will find them.
        let index = instance.elements.len();
        instance.elements.push(Elements::Evaluated(vec![0; items.len()].into_boxed_slice()));
        for (place, item) in items.iter().enumerate() {
            let reference = self.evaluate(host, id, item)? as u64;
            self.objects.instances[id].elements[index].references()[place] = reference;
        }
        Ok(())
    }

    /// The value of an expression. If garbage leaves no room for its objects, it starts again after a collection.
    #[inline]
    fn evaluate(&mut self, host: &mut dyn Host, id: InstanceId, expr: &ConstExpr) -> Result<u128, Error> {
        match evaluate(&self.objects, &mut self.heap, id, expr) {
            Err(Error::Trap(Trap::HeapExhausted) | Error::Allocation { .. }) => {
                self.collect(host);
                evaluate(&self.objects, &mut self.heap, id, expr)
            }
            outcome => outcome,
        }
    }
}
