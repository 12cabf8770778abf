//! An opcode's identity and its name in the text format.

/// The words that the text format follows with a dot.
const NAMESPACES: &[&str] = &[
    "i32", "i64", "f32", "f64", "v128", "i8x16", "i16x8", "i32x4", "i64x2", "f32x4", "f64x2", "local", "global",
    "memory", "table", "data", "elem", "ref", "struct", "array", "i31", "any", "extern", "atomic",
];

macro_rules! define_opcode {
    ($(@$proposal:ident $opcode:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {
        /// An opcode. Its number is not stable between releases: store its [`mnemonic`](Self::mnemonic).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(missing_docs)]
        #[repr(u16)]
        pub enum Opcode {
            $($opcode,)*
        }

        impl Opcode {
            /// Every opcode, each at the index that is its number.
            pub const ALL: &[Self] = &[$(Self::$opcode,)*];
        }

        /// The visitor's method names, one to a line. One string needs no relocations at start-up.
        const VISITORS: &str = concat!($(stringify!($visit), "\n",)*);
    };
}

wasmparser::for_each_operator!(define_opcode);

impl Opcode {
    /// The opcode's name in the text format, such as `i32.add`.
    pub fn mnemonic(self) -> String {
        let opcode = match self.canonical() {
            Self::RefTestNonNull => return "ref.test".into(),
            Self::RefCastNonNull => return "ref.cast".into(),
            other => other,
        };
        let mut name = &VISITORS.lines().nth(opcode as usize).expect("each opcode has a line")["visit_".len()..];
        let mut mnemonic = String::new();
        let is_namespace = |word: &str, before: &str| match before {
            "" => NAMESPACES.contains(&word),
            _ => word == "atomic" || (before.ends_with("atomic.") && word.starts_with("rmw")),
        };
        while let Some((word, rest)) = name.split_once('_').filter(|(word, _)| is_namespace(word, &mnemonic)) {
            mnemonic.extend([word, "."]);
            name = rest;
        }
        mnemonic + name
    }

    /// The first of the opcodes that share its mnemonic.
    pub fn canonical(self) -> Self {
        match self {
            Self::TypedSelect => Self::Select,
            Self::RefTestNullable => Self::RefTestNonNull,
            Self::RefCastNullable => Self::RefCastNonNull,
            _ => self,
        }
    }
}
