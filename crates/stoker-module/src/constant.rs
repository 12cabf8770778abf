//! Constant expressions.

use wasmparser as wp;

use crate::Result;

/// A constant expression. Nearly all are one instruction.
#[derive(Debug)]
pub enum ConstExpr {
    /// One instruction.
    One(ConstOp),
    /// Several.
    Many(Box<[ConstOp]>),
}

/// An instruction of a constant expression.
///
/// Arithmetic is 64 bits wide: the low half of its result is also the 32-bit result.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum ConstOp {
    Scalar(u64),
    Vector([u8; 16]),
    Global(u32),
    Func(u32),
    Add,
    Sub,
    Mul,
    I31,
    New(u32, Contents),
}

/// Where a new struct or array gets its values from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// One operand for each field.
    Fields,
    /// Nowhere: they are zero. An array takes its length as an operand.
    Default,
    /// An operand for all the elements, and one for their number.
    Repeated,
    /// One operand for each of this many elements.
    Elements(u32),
}

impl ConstExpr {
    /// Its instructions.
    #[inline]
    pub fn ops(&self) -> &[ConstOp] {
        match self {
            Self::One(op) => std::slice::from_ref(op),
            Self::Many(ops) => ops,
        }
    }

    /// Reads an expression that has been validated.
    pub(crate) fn read(expr: &wp::ConstExpr<'_>) -> Result<Self> {
        use wp::Operator::*;
        let mut reader = expr.get_operators_reader();
        let mut ops = Vec::new();
        loop {
            let op = match reader.read()? {
                I32Const { value } => ConstOp::Scalar((value as u32).into()),
                I64Const { value } => ConstOp::Scalar(value as u64),
                F32Const { value } => ConstOp::Scalar(value.bits().into()),
                F64Const { value } => ConstOp::Scalar(value.bits()),
                V128Const { value } => ConstOp::Vector(*value.bytes()),
                RefNull { .. } => ConstOp::Scalar(0),
                RefFunc { function_index } => ConstOp::Func(function_index),
                GlobalGet { global_index } => ConstOp::Global(global_index),
                I32Add | I64Add => ConstOp::Add,
                I32Sub | I64Sub => ConstOp::Sub,
                I32Mul | I64Mul => ConstOp::Mul,
                RefI31 => ConstOp::I31,
                StructNew { struct_type_index: ty } => ConstOp::New(ty, Contents::Fields),
                StructNewDefault { struct_type_index: ty } | ArrayNewDefault { array_type_index: ty } => {
                    ConstOp::New(ty, Contents::Default)
                }
                ArrayNew { array_type_index: ty } => ConstOp::New(ty, Contents::Repeated),
                ArrayNewFixed { array_type_index: ty, array_size } => ConstOp::New(ty, Contents::Elements(array_size)),
                AnyConvertExtern | ExternConvertAny => continue,
                End => return Ok(Self::Many(ops.into())),
                other => unreachable!("validation refuses {other:?} in a constant expression"),
            };
            if ops.is_empty() && reader.is_end_then_eof() {
                return Ok(Self::One(op));
            }
            ops.push(op);
        }
    }
}
