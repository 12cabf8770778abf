//! Copying code that is already encoded, with shorter forms and padding.

use super::{Assembler, STRIDE, is_byte};

/// One instruction of each length that does nothing, as Intel's manual recommends.
const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

/// The opcodes of arithmetic on any operand, with a constant of four bytes and of one.
const ALU_IMM32: u8 = 0x81;
const ALU_IMM8: u8 = 0x83;
/// The bits that choose the operation: in the ModRM byte of those two, and in the opcode of the form for `eax`.
const OPERATION: u8 = 0x38;
const ALU_EAX_IMM32: u8 = 0x05;

/// An arithmetic instruction whose four-byte constant would fit in one.
#[derive(Clone, Copy)]
pub struct Narrowable<'a> {
    rex: &'a [u8],
    modrm: u8,
    /// Any SIB byte and displacement.
    address: &'a [u8],
    constant: u8,
}

impl<'a> Narrowable<'a> {
    /// Takes the bytes of one whole instruction.
    pub fn new(instruction: &'a [u8]) -> Option<Self> {
        let (head, &constant) = instruction.split_last_chunk()?;
        let has_rex = head.first()? & 0xf0 == 0x40;
        let (rex, rest) = head.split_at(has_rex.into());
        let (modrm, address) = match *rest {
            [ALU_IMM32, modrm, ref address @ ..] => (modrm, address),
            [opcode] if opcode & !OPERATION == ALU_EAX_IMM32 => (0xc0 | opcode & OPERATION, &[][..]),
            _ => return None,
        };
        is_byte(i32::from_le_bytes(constant)).then_some(Self { rex, modrm, address, constant: constant[0] })
    }

    /// The length of its short form.
    pub fn narrowed_len(self) -> u32 {
        (self.rex.len() + self.address.len()) as u32 + 3
    }
}

impl Assembler {
    /// Appends bytes as they are.
    pub fn copy(&mut self, bytes: &[u8]) {
        let (start, end) = (self.len as usize, self.len as usize + bytes.len());
        if self.buffer.len() < end {
            self.buffer.resize(end + STRIDE, 0);
        }
        self.buffer[start..end].copy_from_slice(bytes);
        self.len = end as u32;
    }

    /// Appends the short form of an instruction.
    pub fn copy_narrowed(&mut self, Narrowable { rex, modrm, address, constant }: Narrowable<'_>) {
        for part in [rex, &[ALU_IMM8, modrm], address, &[constant]] {
            self.copy(part);
        }
    }

    /// Does nothing up to an offset, in few instructions.
    pub fn pad_to(&mut self, offset: u32) {
        while self.len < offset {
            let len = NOPS.len().min((offset - self.len) as usize);
            self.copy(NOPS[len - 1]);
        }
    }
}
