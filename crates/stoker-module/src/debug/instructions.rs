//! A body's instructions as they are encoded, for holding a line table against them.

use wasmparser::{BinaryReader, FunctionBody, Operator};

use crate::Module;

impl Module {
    /// Each instruction of a defined function and its offset, as far as the body can be read. Nothing is validated.
    pub(super) fn operators(&self, function: u32) -> impl Iterator<Item = (Operator<'_>, u32)> {
        let body = FunctionBody::new(BinaryReader::new(self.body_bytes(function), self.body(function).start.into()));
        let operators = body.get_operators_reader().into_iter().flat_map(|reader| reader.into_iter_with_offsets());
        operators.map_while(Result::ok).map(|(operator, offset)| (operator, offset as u32))
    }

    /// The offset of every instruction of a defined function, whether or not it counts or can be reached. They are in order,
    /// and in runs that no branch leaves or enters in the middle.
    pub fn straight_runs(&self, function: u32) -> Vec<Vec<u32>> {
        let (mut runs, mut run) = (Vec::new(), Vec::new());
        for (operator, offset) in self.operators(function) {
            // A branch to a loop executes its `loop` again.
            if matches!(operator, Operator::Loop { .. }) && !run.is_empty() {
                runs.push(std::mem::take(&mut run));
            }
            run.push(offset);
            if ends_run(&operator) {
                runs.push(std::mem::take(&mut run));
            }
        }
        runs
    }
}

/// What follows an instruction that never goes on is unreachable as far as one of these, so it may join the run.
fn ends_run(operator: &Operator<'_>) -> bool {
    use Operator::*;
    let is_label = matches!(operator, Else | End | Catch { .. } | CatchAll | Delegate { .. });
    let is_cast = matches!(operator, BrOnNull { .. } | BrOnNonNull { .. } | BrOnCast { .. } | BrOnCastFail { .. });
    is_label || is_cast || matches!(operator, If { .. } | BrIf { .. })
}
