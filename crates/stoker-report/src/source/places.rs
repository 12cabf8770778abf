//! The lines of a few instructions, for a backtrace.

use stoker_module::Module;

use super::{DebugInfo, SourceFiles};

/// A line of a function, which may have been inlined.
pub struct Place {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub column: Option<u32>,
    pub is_inlined: bool,
}

impl SourceFiles {
    /// The places of the instruction at each offset, from the innermost, and why any are missing. No source is read.
    #[doc(hidden)]
    pub fn locate(&self, module: &Module, offsets: &[u32]) -> (Vec<Vec<Place>>, Vec<String>) {
        let Some(debug_info) = DebugInfo::read(module, self) else { return Default::default() };
        let places = offsets.iter().map(|&offset| debug_info.places(offset, self)).collect();
        (places, debug_info.take_notes())
    }
}

impl DebugInfo<'_> {
    fn places(&self, offset: u32, sources: &SourceFiles) -> Vec<Place> {
        let (table, function) = (self.table(), self.module.function_at(offset));
        let mut frames = table.frames(offset);
        // A prologue has no line, and nor has Go's dispatch, where a loop is interrupted.
        if frames.is_empty() && table.rows(function).next().is_some_and(|first| offset < first.start) {
            frames.extend(table.definition(function));
        }
        let mut places = Vec::new();
        for frame in frames {
            let is_inlined = frame.scope.and_then(|scope| table.origin(scope)).is_some_and(|origin| origin.1);
            let (column, location) = (frame.column, self.location(frame, function, sources));
            // DWARF that holds only line tables has names without their scopes.
            let function = match self.module.function_symbol(function) {
                Some(_) if !is_inlined => self.module.function_name(function),
                _ => location.function.to_string(),
            };
            places.push(Place { function, file: location.file.to_string(), line: location.line, column, is_inlined });
        }
        places
    }
}
