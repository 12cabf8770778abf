//! The two ways to run a function: an interpreter that counts down, and closures that do not.

use stoker_policy::{Expiry, Reaction};

use crate::bytecode::{Fault, Op, Pc, Registers, Way};
use crate::vm::{Function, Vm};

/// What comes after an instruction.
pub enum Outcome {
    Next,
    Jump(Pc),
    Return(i64),
}

/// An instruction, with its operands decoded once and for all.
pub type Closure = Box<dyn Fn(&Vm, &mut Registers) -> Result<Outcome, Fault>>;

/// Tells the profile how an instruction ended. Both tiers do so here, which is why their counts agree.
fn account(function: &Function, pc: Pc, outcome: Result<Outcome, Fault>) -> Result<Outcome, Fault> {
    match outcome {
        Ok(Outcome::Next) => function.profile.pass(pc, Way::Next),
        Ok(_) => function.profile.pass(pc, Way::Jump),
        Err(_) => function.profile.strand(pc),
    }
    outcome
}

fn set(register: &mut i64, value: i64) -> Outcome {
    *register = value;
    Outcome::Next
}

fn jump_if(condition: bool, target: Pc) -> Outcome {
    if condition { Outcome::Jump(target) } else { Outcome::Next }
}

pub fn interpret(vm: &Vm, function: &Function, frame: &mut Registers) -> Result<i64, Fault> {
    vm.count_down(function, Expiry::Entry);
    let mut pc = 0;
    loop {
        let outcome = match function.code[pc] {
            Op::Set(to, value) => Ok(set(&mut frame[to], value)),
            Op::Compute(how, to, a, b) => {
                how.function()(frame[a], frame[b]).ok_or(Fault).map(|value| set(&mut frame[to], value))
            }
            Op::Call(to, callee) => vm.call(callee, frame[to]).map(|value| set(&mut frame[to], value)),
            Op::Jump(target) => Ok(Outcome::Jump(target)),
            Op::JumpIfLess(a, b, target) => Ok(jump_if(frame[a] < frame[b], target)),
            Op::Return(from) => Ok(Outcome::Return(frame[from])),
        };
        pc = match account(function, pc, outcome)? {
            Outcome::Next => pc + 1,
            Outcome::Jump(target) if target <= pc => {
                let expiry = Expiry::Loop { offset: target as u32, frame: frame.as_ptr().addr() };
                if vm.count_down(function, expiry) == Reaction::Transfer {
                    return run_compiled(vm, function, frame, target);
                }
                target
            }
            Outcome::Jump(target) => target,
            Outcome::Return(value) => return Ok(value),
        };
    }
}

pub fn compile(op: Op) -> Closure {
    match op {
        Op::Set(to, value) => Box::new(move |_, frame| Ok(set(&mut frame[to], value))),
        Op::Compute(how, to, a, b) => {
            let compute = how.function();
            Box::new(move |_, frame| compute(frame[a], frame[b]).ok_or(Fault).map(|value| set(&mut frame[to], value)))
        }
        Op::Call(to, callee) => {
            Box::new(move |vm, frame| vm.call(callee, frame[to]).map(|value| set(&mut frame[to], value)))
        }
        Op::Jump(target) => Box::new(move |_, _| Ok(Outcome::Jump(target))),
        Op::JumpIfLess(a, b, target) => Box::new(move |_, frame| Ok(jump_if(frame[a] < frame[b], target))),
        Op::Return(from) => Box::new(move |_, frame| Ok(Outcome::Return(frame[from]))),
    }
}

/// Frames are the same in both tiers, so this can take over a running loop as well as begin a call.
pub fn run_compiled(vm: &Vm, function: &Function, frame: &mut Registers, mut pc: Pc) -> Result<i64, Fault> {
    let closures = function.compiled.get().expect("the policy has been told that there is code");
    loop {
        pc = match account(function, pc, closures[pc](vm, frame))? {
            Outcome::Next => pc + 1,
            Outcome::Jump(target) => target,
            Outcome::Return(value) => return Ok(value),
        };
    }
}
