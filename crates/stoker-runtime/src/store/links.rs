//! Where the calls of an instance's imports go.

use super::Store;
use crate::InstanceId;
use crate::objects::Progress;

impl Store {
    /// For each function that an instance imports, the number of the module that defines it and its index there. It is `None`
    /// for one of the host's. An instance that could not be linked has no imports.
    pub fn import_targets(&self, id: InstanceId) -> impl Iterator<Item = Option<(usize, u32)>> {
        let instance = &self.objects.instances[id];
        let is_linked = instance.progress != Progress::Allocated;
        let imports = if is_linked { instance.module.module().imported.functions } else { 0 };
        (0..imports).map(|import| {
            let (owner, index) = instance.func_ref(import).owner()?;
            let owner = &self.objects.instances[owner];
            (index >= owner.module.module().imported.functions).then_some((owner.number, index))
        })
    }
}
