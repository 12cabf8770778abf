//! Instructions, grouped by what a compiler must do for them.

#![allow(missing_docs)]

pub use wasmparser::BrTable;

pub use crate::types::{Access, Sign};
use crate::{Cast, Contents, Field, Kind, Module, RefType, Repr, ValType};

/// One instruction. `opcodes.rs` maps each opcode to its form here.
#[derive(Clone, Debug)]
pub enum Instr<'a> {
    Control(Control<'a>),

    Nop,
    Drop,
    Select,
    LocalGet(u32),
    LocalSet(u32),
    LocalTee(u32),
    GlobalGet(u32),
    GlobalSet(u32),

    Load(Access, MemArg),
    Store(Access, MemArg),
    /// An access that is sequentially consistent, and traps unless it is aligned. What it reads is zero-extended.
    Atomic(Atomic, Access, MemArg),
    Fence,
    /// A wait or a notification, which the runtime carries out. It is given the offset as a last operand.
    Futex(RuntimeOp, MemArg),
    MemorySize(u32),
    MemoryCopy {
        to: u32,
        from: u32,
    },
    MemoryFill(u32),
    TableGet(u32),
    TableSet(u32),
    TableSize(u32),
    RefFunc(u32),
    RefAsNonNull,
    /// An instruction that the runtime carries out.
    Runtime {
        op: RuntimeOp,
        /// The memory, table, segment, function or type that it works on.
        subject: u32,
        /// The segment or table that it copies from, or else zero.
        source: u32,
    },

    /// A scalar constant, or a null reference. Bits above the type's width are zero.
    Const(Repr, u64),
    Eqz(Repr),
    Compare(Repr, Cmp),
    IntUnary(Repr, IntUnary),
    IntBinary(Repr, IntBinary),
    Shift(Repr, Shift),
    Divide(Repr, Division, Sign),
    Wide(Wide),
    FloatUnary(Repr, FloatUnary),
    FloatBinary(Repr, FloatBinary),
    Convert {
        to: Repr,
        from: Repr,
        how: Conversion,
    },
    Simd(Simd),
    Gc(Gc),
}

impl Instr<'_> {
    /// Whether executing it counts as an instruction. Those that only mark structure do not.
    #[inline(always)]
    pub fn counts(&self) -> bool {
        use Control::*;
        let Self::Control(control) = self else { return true };
        match control {
            Block(_) | Loop(_) | TryTable(_) | Try(_) | Else | Catch { .. } | End | Delegate(_) => false,
            If(_) | Br(_) | BrIf(..) | BrTable(_) | Call(_) | ReturnCall(_) | Return => true,
            Throw { .. } | ThrowRef | Rethrow(_) | Unreachable => true,
        }
    }

    /// How many values it pushes, unless it transfers control. The validator's heights tell how many it pops.
    pub fn results(&self, module: &Module) -> Option<usize> {
        use Instr::*;
        Some(match *self {
            Control(_) => return None,
            Runtime { op, subject, .. } => op.result(module, subject).is_some().into(),
            Atomic(op, ..) => (op != self::Atomic::Store).into(),
            Futex(..) => 1,
            Fence => 0,
            Wide(_) => 2,
            Simd(op) => op.has_result().into(),
            Gc(op) => op.has_result().into(),
            Nop | Drop | LocalSet(_) | GlobalSet(_) | TableSet(_) | Store(..) | MemoryCopy { .. } | MemoryFill(_) => 0,
            Select | LocalGet(_) | LocalTee(_) | GlobalGet(_) | TableGet(_) | TableSize(_) | RefAsNonNull => 1,
            RefFunc(_) | Load(..) | MemorySize(_) | Const(..) | Eqz(_) | Compare(..) | Convert { .. } => 1,
            IntUnary(..) | IntBinary(..) | Shift(..) | Divide(..) | FloatUnary(..) | FloatBinary(..) => 1,
        })
    }
}

/// An instruction that opens or closes a block, or after which execution may go on elsewhere. A plain number is the depth
/// of a label.
///
/// A legacy `try` is a `try_table` whose clauses come after its body, each with an arm of its own in place of a label. Such
/// an arm keeps its exception as one more operand beneath all that it can see, so stack maps and frame images hold it as they
/// hold any other, and `rethrow` is a `throw_ref` of that operand.
#[derive(Clone, Debug)]
pub enum Control<'a> {
    Block(BlockType),
    Loop(BlockType),
    If(BlockType),
    /// [`Module::catches`] gives its clauses, so that no instruction owns memory.
    TryTable(BlockType),
    Try(BlockType),
    Else,
    /// Adds a clause to the innermost block, which is a `try`, and begins its arm. With no tag, it catches all.
    Catch {
        tag: Option<u32>,
    },
    End,
    /// Ends a `try` that has no clause. Its exceptions pass over the handlers inside a label, which is counted from outside it.
    Delegate(u32),
    Br(u32),
    BrIf(u32, Condition),
    BrTable(BrTable<'a>),
    Call(Callee),
    ReturnCall(Callee),
    Return,
    Throw {
        tag: u32,
    },
    ThrowRef,
    Rethrow(u32),
    Unreachable,
}

/// When a conditional branch is taken. Flow graphs and probes are the same for all, so only the compilers ask.
#[derive(Clone, Copy, Debug)]
pub enum Condition {
    /// The top operand, which is dropped, is not zero.
    NonZero,
    /// It is null. Only a null is dropped.
    Null,
    /// It is not null. Only a null is dropped.
    NonNull,
    /// The outcome of a cast of it is `on_success`. It stays.
    Cast { cast: Cast, on_success: bool },
}

/// A clause of a `try_table` or of a `try`.
#[derive(Clone, Copy, Debug)]
pub struct Catch {
    /// The tag that it catches, unless it catches all.
    pub tag: Option<u32>,
    /// Whether it passes on the exception itself, after any payload.
    pub by_reference: bool,
    /// The label that it branches to, counted from outside the `try_table`.
    pub depth: u32,
}

impl Catch {
    /// What gives the arm of a `try` its exception.
    pub const EXCEPTION: Self = Self { tag: None, by_reference: true, depth: 0 };

    /// A clause of a `try`. It leads to the arm that follows, so its depth means nothing.
    pub fn of_arm(tag: Option<u32>) -> Self {
        Self { tag, by_reference: false, depth: 0 }
    }

    /// The fields of the exception that it passes on.
    pub fn payload(self, module: &Module) -> &[Field] {
        self.tag.map_or(&[], |tag| &module.tag_definition(tag).fields)
    }
}

/// An instruction on structs, arrays or `i31`s. A plain number is the index of a type.
#[derive(Clone, Copy, Debug)]
pub enum Gc {
    New(u32, Contents),
    StructGet { ty: u32, field: u32, sign: Sign },
    StructSet { ty: u32, field: u32 },
    ArrayGet(u32, Sign),
    ArraySet(u32),
    ArrayLen,
    ArrayFill(u32),
    ArrayCopy(u32),
    Test(Cast),
    Cast(Cast),
    I31New,
    I31Get(Sign),
}

impl Gc {
    fn has_result(self) -> bool {
        use Gc::*;
        match self {
            StructSet { .. } | ArraySet(_) | ArrayFill(_) | ArrayCopy(_) => false,
            New(..) | StructGet { .. } | ArrayGet(..) | ArrayLen | Test(_) | Cast(_) | I31New | I31Get(_) => true,
        }
    }
}

impl Contents {
    /// How many operands an object of type `ty` is made from.
    pub fn operands(self, module: &Module, ty: u32) -> usize {
        let definition = &module.definitions[ty as usize];
        match self {
            Self::Fields => definition.fields.len(),
            Self::Default => usize::from(definition.kind == Kind::Array),
            Self::Repeated => 2,
            Self::Elements(len) => len as usize,
        }
    }
}

/// The depth that each arm of a validated `br_table` branches to, with the default last.
pub fn arms<'t>(table: &'t BrTable<'_>) -> impl Iterator<Item = u32> + 't {
    table.targets().map(|depth| depth.expect("the table was validated")).chain([table.default()])
}

#[derive(Clone, Copy, Debug)]
pub enum BlockType {
    Empty,
    Value(Repr),
    Func(u32),
}

impl BlockType {
    #[inline]
    pub fn params(self, module: &Module) -> &[ValType] {
        match self {
            Self::Empty | Self::Value(_) => &[],
            Self::Func(ty) => module.types[ty as usize].params(),
        }
    }

    /// The results, each as some type with the right [`Repr`].
    #[inline]
    pub fn results(self, module: &Module) -> &[ValType] {
        match self {
            Self::Empty => &[],
            Self::Value(Repr::I32) => &[ValType::I32],
            Self::Value(Repr::I64) => &[ValType::I64],
            Self::Value(Repr::F32) => &[ValType::F32],
            Self::Value(Repr::F64) => &[ValType::F64],
            Self::Value(Repr::V128) => &[ValType::V128],
            Self::Value(Repr::Ref) => &[ValType::Ref(RefType::ANYREF)],
            Self::Func(ty) => module.types[ty as usize].results(),
        }
    }
}

/// What a call instruction calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    Direct(u32),
    Indirect { ty: u32, table: u32 },
    Ref { ty: u32 },
}

impl Callee {
    /// The index of the callee's type.
    #[inline]
    pub fn type_index(self, module: &Module) -> u32 {
        match self {
            Self::Direct(function) => module.functions[function as usize],
            Self::Indirect { ty, .. } | Self::Ref { ty } => ty,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MemArg {
    pub memory: u32,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Load,
    Store,
    /// A read-modify-write. Like the next, it yields what was there before.
    Rmw(Rmw),
    CompareExchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rmw {
    Add,
    Sub,
    And,
    Or,
    Xor,
    Exchange,
}

/// Arithmetic whose result has 128 bits. Such a number is two `i64`s, the low half first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wide {
    Add,
    Sub,
    /// Of two 64-bit numbers.
    Mul(Sign),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RuntimeOp {
    MemoryGrow,
    MemoryWait32,
    MemoryWait64,
    MemoryNotify,
    MemoryInit,
    DataDrop,
    TableGrow,
    TableFill,
    TableCopy,
    TableInit,
    ElemDrop,
    ArrayNewData,
    ArrayNewElem,
    ArrayInitData,
    ArrayInitElem,
}

impl RuntimeOp {
    /// How many operands it takes. All are integers or references.
    pub const fn operands(self) -> usize {
        match self {
            Self::DataDrop | Self::ElemDrop => 0,
            Self::MemoryGrow => 1,
            Self::TableGrow | Self::ArrayNewData | Self::ArrayNewElem => 2,
            Self::ArrayInitData | Self::ArrayInitElem | Self::MemoryWait32 | Self::MemoryWait64 => 4,
            Self::MemoryInit | Self::TableFill | Self::TableCopy | Self::TableInit | Self::MemoryNotify => 3,
        }
    }

    /// Whether it makes an object, so that others may move.
    pub const fn allocates(self) -> bool {
        matches!(self, Self::ArrayNewData | Self::ArrayNewElem)
    }

    /// Its result, given its subject.
    pub fn result(self, module: &Module, subject: u32) -> Option<Repr> {
        match self {
            Self::MemoryGrow => Some(module.address_repr(subject)),
            Self::TableGrow => Some(module.index_repr(subject)),
            Self::MemoryWait32 | Self::MemoryWait64 | Self::MemoryNotify => Some(Repr::I32),
            Self::ArrayNewData | Self::ArrayNewElem => Some(Repr::Ref),
            Self::MemoryInit | Self::DataDrop | Self::TableFill | Self::TableCopy | Self::TableInit => None,
            Self::ElemDrop | Self::ArrayInitData | Self::ArrayInitElem => None,
        }
    }
}

/// A comparison. Floats use the signed forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cmp {
    Eq,
    Ne,
    Lt(Sign),
    Gt(Sign),
    Le(Sign),
    Ge(Sign),
}

#[derive(Clone, Copy, Debug)]
pub enum IntUnary {
    Clz,
    Ctz,
    Popcnt,
    /// Sign-extends this many low bytes.
    Extend(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntBinary {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Shl,
    Shr(Sign),
    Rotl,
    Rotr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Division {
    Quotient,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatUnary {
    Abs,
    Neg,
    Sqrt,
    Ceil,
    Floor,
    Trunc,
    Nearest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatBinary {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Copysign,
}

#[derive(Clone, Copy, Debug)]
pub enum Conversion {
    Wrap,
    Extend(Sign),
    /// Float to integer, trapping.
    Trunc(Sign),
    /// Float to integer, saturating.
    TruncSat(Sign),
    FromInt(Sign),
    /// Between the two widths of float.
    Resize,
    Reinterpret,
}

/// How a vector divides into lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    I8x16,
    I16x8,
    I32x4,
    I64x2,
    F32x4,
    F64x2,
}

impl Shape {
    pub const fn lane_bytes(self) -> u8 {
        match self {
            Self::I8x16 => 1,
            Self::I16x8 => 2,
            Self::I32x4 | Self::F32x4 => 4,
            Self::I64x2 | Self::F64x2 => 8,
        }
    }

    /// The type of a lane on the operand stack.
    pub const fn scalar(self) -> Repr {
        match self {
            Self::I8x16 | Self::I16x8 | Self::I32x4 => Repr::I32,
            Self::I64x2 => Repr::I64,
            Self::F32x4 => Repr::F32,
            Self::F64x2 => Repr::F64,
        }
    }

    /// The integer shape whose lanes are half as wide.
    pub const fn narrower(self) -> Self {
        match self {
            Self::I8x16 | Self::I16x8 => Self::I8x16,
            Self::I32x4 | Self::F32x4 => Self::I16x8,
            Self::I64x2 | Self::F64x2 => Self::I32x4,
        }
    }
}

/// A vector instruction. Its shape is that of its result, or of its operand if the result is a scalar.
#[derive(Clone, Copy, Debug)]
pub enum Simd {
    Const([u8; 16]),
    LoadExtend(Shape, Sign, MemArg),
    LoadSplat(Shape, MemArg),
    LoadZero(Shape, MemArg),
    LoadLane(Shape, MemArg, u8),
    StoreLane(Shape, MemArg, u8),
    Shuffle([u8; 16]),
    Splat(Shape),
    ExtractLane(Shape, Sign, u8),
    ReplaceLane(Shape, u8),
    Bitselect,
    AnyTrue,
    AllTrue(Shape),
    Bitmask(Shape),
    Compare(Shape, Cmp),
    Shift(Shape, Shift),
    Unary(Shape, VectorUnary),
    Binary(Shape, VectorBinary),
    FloatUnary(Shape, FloatUnary),
    FloatBinary(Shape, FloatBinary),
    /// Adds the product of the first two operands to the third, or subtracts it. The product may be rounded first.
    MulAdd(Shape, FloatBinary),
    /// The saturated sums of pairs of products of signed bytes.
    DotBytes,
    /// The same, with neighbouring sums added to each other and to a third operand.
    DotBytesAdd,
}

impl Simd {
    fn has_result(self) -> bool {
        use Simd::*;
        match self {
            StoreLane(..) => false,
            Const(_) | LoadExtend(..) | LoadSplat(..) | LoadZero(..) | LoadLane(..) => true,
            Shuffle(_) | Splat(_) | ExtractLane(..) | ReplaceLane(..) | Bitselect | AnyTrue | AllTrue(_)
            | Bitmask(_) => true,
            Compare(..) | Shift(..) | Unary(..) | Binary(..) | FloatUnary(..) | FloatBinary(..) => true,
            MulAdd(..) | DotBytes | DotBytesAdd => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}

#[derive(Clone, Copy, Debug)]
pub enum VectorUnary {
    Not,
    Abs,
    Neg,
    Popcnt,
    Extend(Half, Sign),
    ExtAddPairwise(Sign),
    /// From `f32x4`.
    TruncSat(Sign),
    /// From `f64x2`, into the low lanes.
    TruncSatZero(Sign),
    /// From as many lanes of an `i32x4` as fit.
    FromInt(Sign),
    /// Between the two widths of float.
    Resize,
}

#[derive(Clone, Copy, Debug)]
pub enum VectorBinary {
    And,
    AndNot,
    Or,
    Xor,
    Swizzle,
    Add,
    Sub,
    Mul,
    AddSat(Sign),
    SubSat(Sign),
    Min(Sign),
    Max(Sign),
    Average,
    Narrow(Sign),
    ExtMul(Half, Sign),
    Q15MulrSat,
    Dot,
    PMin,
    PMax,
}
