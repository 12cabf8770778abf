//! The language: functions of one integer, over eight registers.

/// A function's argument arrives in the first.
pub type Registers = [i64; 8];
pub type Register = usize;
/// A place in a function's code.
pub type Pc = usize;

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Set(Register, i64),
    /// Sets the first register from the other two.
    Compute(Arithmetic, Register, Register, Register),
    /// Replaces a register by what the function with this number makes of it.
    Call(Register, usize),
    Jump(Pc),
    JumpIfLess(Register, Register, Pc),
    Return(Register),
}

#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    Add,
    Multiply,
    Divide,
    Remainder,
}

/// An overflow or a division by zero. It ends the whole run.
#[derive(Debug, PartialEq, Eq)]
pub struct Fault;

impl Arithmetic {
    pub fn function(self) -> fn(i64, i64) -> Option<i64> {
        match self {
            Self::Add => i64::checked_add,
            Self::Multiply => i64::checked_mul,
            Self::Divide => i64::checked_div,
            Self::Remainder => i64::checked_rem,
        }
    }
}

/// The way by which an instruction was left.
#[derive(Clone, Copy)]
pub enum Way {
    Next,
    Jump,
}

impl Op {
    /// Each way out, and where it leads. `None` is out of the function.
    pub fn ways(self, pc: Pc) -> Vec<(Way, Option<Pc>)> {
        match self {
            Self::Jump(target) => vec![(Way::Jump, Some(target))],
            Self::JumpIfLess(.., target) => vec![(Way::Next, Some(pc + 1)), (Way::Jump, Some(target))],
            Self::Return(_) => vec![(Way::Jump, None)],
            _ => vec![(Way::Next, Some(pc + 1))],
        }
    }
}
