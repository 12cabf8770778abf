//! Every form of every instruction, read back by an independent decoder.

use iced_x86::{Code, Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, MemorySizeOptions, Register};

use super::Width::{W32, W64};
use super::avx::{self, Format};
use super::*;

const CONDITIONS: [(Cond, &str); 14] = [
    (Cond::OVERFLOW, "o"),
    (Cond::BELOW, "b"),
    (Cond::ABOVE_OR_EQUAL, "ae"),
    (Cond::EQUAL, "e"),
    (Cond::NOT_EQUAL, "ne"),
    (Cond::BELOW_OR_EQUAL, "be"),
    (Cond::ABOVE, "a"),
    (Cond::SIGN, "s"),
    (Cond::PARITY, "p"),
    (Cond::LESS, "l"),
    (Cond::GREATER_OR_EQUAL, "ge"),
    (Cond::LESS_OR_EQUAL, "le"),
    (Cond::GREATER, "g"),
    (Cond::ALWAYS, "mp"),
];

/// The edges of each size of displacement and immediate.
const NUMBERS: [i32; 8] = [0, 1, -128, -129, 127, 128, i32::MIN, i32::MAX];

fn decode(emit: impl FnOnce(&mut Assembler)) -> Vec<Instruction> {
    let mut asm = Assembler::new(Vec::new());
    emit(&mut asm);
    Decoder::new(64, &asm.finish(), DecoderOptions::NONE).into_iter().collect()
}

fn text(emit: impl FnOnce(&mut Assembler)) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_number_base(iced_x86::NumberBase::Decimal);
    options.set_signed_immediate_operands(true);
    options.set_memory_size_options(MemorySizeOptions::Always);
    options.set_branch_leading_zeros(false);
    options.set_use_pseudo_ops(false);
    let lines = decode(emit).into_iter().map(|instruction| {
        let mut line = String::new();
        formatter.format(&instruction, &mut line);
        line
    });
    lines.collect::<Vec<_>>().join("; ")
}

/// Asserts that a call on an assembler makes what a format string says.
macro_rules! check {
    ($method:ident $args:tt => $($expected:tt)*) => {
        assert_eq!(text(|asm| asm.$method $args), format!($($expected)*))
    };
}

fn gprs() -> impl Iterator<Item = Reg> + Clone {
    (0..16).map(Reg)
}

fn register(reg: Reg, bytes: u8) -> Register {
    let number = u32::from(reg.0 % 16);
    match bytes {
        // The decoder numbers `ah` to `bh` before `spl`.
        1 => Register::AL + if number < 4 { number } else { number + 4 },
        2 => Register::AX + number,
        4 => Register::EAX + number,
        8 => Register::RAX + number,
        _ => Register::XMM0 + number,
    }
}

fn name(reg: Reg, bytes: u8) -> String {
    let name = lower(register(reg, bytes));
    if bytes == 1 && reg.0 >= 8 { name.replace('l', "b") } else { name }
}

fn lower(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

#[test]
fn addresses_of_every_shape() {
    for (base, disp) in gprs().flat_map(|base| NUMBERS.map(|disp| (base, disp))) {
        let indexed = gprs().filter(|&index| index != RSP).flat_map(|index| (0..4).map(move |shift| (index, shift)));
        for index in indexed.map(Some).chain([None]) {
            let address = index.map_or(Mem::at(base, disp), |(index, shift)| Mem::indexed(base, index, shift, disp));
            let expected = index.map_or((Register::None, 1), |(index, shift)| (register(index, 8), 1 << shift));
            let both = decode(|asm| {
                asm.mov(W32, R9, address);
                asm.avx2(avx::VMOVUPS, xmm(1), address);
            });
            assert_eq!(both.iter().map(|it| it.op0_register()).collect::<Vec<_>>(), [Register::R9D, Register::XMM1]);
            for instruction in both {
                assert_eq!(instruction.memory_base(), register(base, 8));
                assert_eq!((instruction.memory_index(), instruction.memory_index_scale()), expected);
                assert_eq!(instruction.memory_displacement64() as i64, disp.into());
            }
        }
    }
    check!(mov(W64, RAX, Slot(-128)) => "mov rax,qword ptr [rbp-128]");
    check!(mov(W32, R8, Rm::Slot(Slot(-132))) => "mov r8d,dword ptr [rbp-132]");
    check!(mov(W32, RAX, Rm::Reg(R10)) => "mov eax,r10d");
    check!(alu_imm(Alu::Sub, W32, Rip, 1) => "sub dword ptr [7],1");
}

#[test]
fn atomic_instructions() {
    for reg in gprs() {
        for (bytes, size) in [(1, "byte"), (2, "word"), (4, "dword"), (8, "qword")] {
            for (op, text) in
                [(Exchange::Plain, "xchg"), (Exchange::Add, "lock xadd"), (Exchange::Compare, "lock cmpxchg")]
            {
                let address = Mem::indexed(R14, RCX, 0, 8);
                check!(exchange(op, bytes, address, reg) => "{text} {size} ptr [r14+rcx+8],{}", name(reg, bytes));
                check!(exchange(op, bytes, Mem::at(RAX, 0), reg) => "{text} {size} ptr [rax],{}", name(reg, bytes));
            }
        }
    }
    check!(mfence() => "mfence");
}

#[test]
fn instructions_on_two_registers() {
    for (a, b) in gprs().flat_map(|a| gprs().map(move |b| (a, b))) {
        for (width, bytes) in [(W32, 4), (W64, 8)] {
            let (x, y) = (name(a, bytes), name(b, bytes));
            check!(mov(width, a, b) => "mov {x},{y}");
            check!(store(width, a, b) => "mov {x},{y}");
            check!(test(width, a, b) => "test {y},{x}");
            check!(imul(width, a, b) => "imul {x},{y}");
            check!(imul_imm(width, a, b, -3) => "imul {x},{y},-3");
            check!(imul_imm(width, a, b, 300) => "imul {x},{y},300");
            check!(lea(width, a, Mem::at(b, 1)) => "lea {x},[{}+1]", name(b, 8));
            check!(cmov(Cond::LESS, width, a, b) => "cmovl {x},{y}");
            check!(avx3(avx::SARX.sized(width), a, b, a) => "sarx {x},{x},{y}");
            check!(avx2_imm(avx::RORX.sized(width), a, b, 5) => "rorx {x},{y},5");
            for op in [Alu::Add, Alu::Or, Alu::Adc, Alu::Sbb, Alu::And, Alu::Sub, Alu::Xor, Alu::Cmp] {
                check!(alu(op, width, a, b) => "{} {x},{y}", lower(op));
            }
            for op in [BitCount::Popcnt, BitCount::Tzcnt, BitCount::Lzcnt] {
                check!(bit_count(op, width, a, b) => "{} {x},{y}", lower(op));
            }
            for narrow in [1, 2] {
                check!(movsx(width, narrow, a, b) => "movsx {x},{}", name(b, narrow));
                check!(movzx(narrow, a, Rm::Reg(b)) => "movzx {},{}", name(a, 4), name(b, narrow));
            }
            check!(movzx(bytes, a, b) => "mov {x},{y}");
        }
        check!(movsx(W64, 4, a, b) => "movsxd {},{}", name(a, 8), name(b, 4));
    }
}

#[test]
fn instructions_on_one_register() {
    for reg in gprs() {
        for (width, bytes) in [(W32, 4), (W64, 8)] {
            let x = name(reg, bytes);
            for number in NUMBERS {
                check!(alu_imm(Alu::Cmp, width, reg, number) => "cmp {x},{number}");
            }
            for op in [Rotate::Rol, Rotate::Ror, Rotate::Shl, Rotate::Shr, Rotate::Sar] {
                check!(rotate_imm(op, width, reg, 9) => "{} {x},9", lower(op));
                check!(rotate_cl(op, width, reg) => "{} {x},cl", lower(op));
            }
            for op in [MulDiv::Neg, MulDiv::Mul, MulDiv::Imul, MulDiv::Div, MulDiv::Idiv] {
                check!(mul_div(op, width, reg) => "{} {x}", lower(op));
            }
            check!(test_imm(width, reg, 256) => "test {x},256");
        }
        let [byte, dword, qword] = [1, 4, 8].map(|bytes| name(reg, bytes));
        check!(test_imm(W32, reg, 127) => "test {byte},127");
        check!(set(Cond::ABOVE, reg) => "seta {byte}");
        check!(zero(reg) => "xor {dword},{dword}");
        check!(mov_imm(reg, u32::MAX.into()) => "mov {dword},-1");
        check!(mov_imm(reg, u64::MAX) => "mov {qword},-1");
        check!(mov_imm(reg, 1 << 32) => "mov {qword},4294967296");
        check!(push(reg) => "push {qword}");
        check!(pop(reg) => "pop {qword}");
        check!(call(reg) => "call {qword}");
        check!(jump_indirect(reg) => "jmp {qword}");
        check!(add_to_memory(W64, Mem::at(RBX, -8), reg) => "add qword ptr [rbx-8],{qword}");
    }
}

#[test]
fn stores_of_every_size() {
    for (bytes, size) in [(1, "byte"), (2, "word"), (4, "dword"), (8, "qword")] {
        check!(store_imm(bytes, Mem::at(R11, 0), -2) => "mov {size} ptr [r11],-2");
        for reg in gprs() {
            check!(store_low(bytes, Mem::at(RAX, 0), reg) => "mov {size} ptr [rax],{}", name(reg, bytes));
        }
    }
}

#[test]
fn instructions_without_operands() {
    check!(spread_sign(W32) => "cdq");
    check!(spread_sign(W64) => "cqo");
    check!(leave() => "leave");
    check!(ret() => "ret");
    check!(ud2() => "ud2");
}

#[test]
fn every_jump_to_a_label_reaches_it() {
    for (cond, suffix) in CONDITIONS {
        let jumps = decode(|asm| {
            let (mut label, skip) = (Label::default(), asm.skip(cond));
            asm.jump(cond, &mut label);
            asm.jump(cond, &mut label);
            asm.lea(W64, RAX, Rip);
            asm.refer(&mut label);
            asm.bind(label);
            asm.land(skip);
        });
        let [jumps @ .., lea] = &jumps[..] else { panic!("nothing was emitted") };
        assert_eq!(lea.ip_rel_memory_address(), lea.next_ip());
        for jump in jumps {
            assert_eq!((lower(jump.mnemonic()), jump.near_branch_target()), (format!("j{suffix}"), lea.next_ip()));
        }
    }
}

#[test]
fn a_jump_back_is_short_if_it_can_be() {
    for (distance, cond, len) in [(126, Cond::LESS, 2), (127, Cond::LESS, 6), (127, Cond::ALWAYS, 5)] {
        let code = decode(|asm| {
            (0..distance).for_each(|_| asm.ret());
            asm.jump_back(cond, 0);
        });
        assert_eq!((code[distance].near_branch_target(), code[distance].len()), (0, len));
    }
}

#[test]
fn conditions_are_negated_and_swapped() {
    let suffix = |cond| CONDITIONS.iter().find(|known| known.0 == cond).unwrap().1;
    let conditions = ["e", "b", "be", "l", "le"].map(|name| CONDITIONS.iter().find(|known| known.1 == name).unwrap().0);
    assert_eq!(conditions.map(|cond| suffix(!cond)), ["ne", "ae", "a", "ge", "g"]);
    assert_eq!(conditions.map(|cond| suffix(cond.swapped())), ["e", "a", "ae", "g", "ge"]);
    assert_eq!(conditions.map(|cond| cond.swapped().swapped()), conditions);
}

#[test]
fn every_vex_opcode_is_what_its_name_says() {
    for &(name, op) in avx::ALL {
        // Whether or not it takes an immediate, the first instruction is this one.
        let first = decode(|asm| asm.avx2_imm(op, xmm(9), xmm(2), 0))[0];
        assert_eq!(lower(first.mnemonic()), name.trim_end_matches("_OUT").to_lowercase());
        let is_outwards = name.ends_with("_OUT") || name.starts_with("VPEXTR");
        let expected = Reg(if is_outwards { 2 } else { 9 });
        assert!([4, 8, 16].map(|bytes| register(expected, bytes)).contains(&first.op0_register()), "{name}");
    }
}

#[test]
fn vex_operands() {
    for (a, b, c) in (0..16 * 16 * 16u16).map(|n| (n as u8 % 16, (n / 16) as u8 % 16, (n / 256) as u8)) {
        check!(avx3(avx::VPADDD, xmm(a), xmm(b), xmm(c)) => "vpaddd xmm{a},xmm{b},xmm{c}");
        check!(blend(Format::Pd, xmm(a), xmm(b), xmm(a), xmm(c)) => "vblendvpd xmm{a},xmm{b},xmm{a},xmm{c}");
    }
    for format in [Format::Ps, Format::Pd, Format::Ss, Format::Sd] {
        check!(avx3(avx::VMULPS.of(format), xmm(1), xmm(2), xmm(3)) => "vmul{} xmm1,xmm2,xmm3", lower(format));
    }
    for &(name, op) in avx::ALL.iter().filter(|(name, _)| name.starts_with("VPSLL") || name.starts_with("VPSR")) {
        check!(shift_lanes(op, xmm(12), xmm(9), 3) => "{} xmm12,xmm9,3", name.to_lowercase());
    }
    check!(avx2(avx::VMOVD.sized(W64), xmm(1), R8) => "vmovq xmm1,r8");
    check!(avx2(avx::VMOVUPS_OUT.on_ymm(), xmm(15), Slot(-40)) => "vmovups ymmword ptr [rbp-40],ymm15");
}

#[test]
fn fixed_instructions_lead_where_they_are_told() {
    let at = 0x7f00_8000_0000;
    let read = |bytes: &[u8]| {
        let instruction = Decoder::with_ip(64, bytes, at as u64, DecoderOptions::NONE).decode();
        assert_eq!(instruction.len(), bytes.len());
        instruction
    };
    for target in [at - 0x7000_0000, at, at + 5, at + 0x7000_0000] {
        let (direct, indirect) = (read(&fixed::jump(at, target)), read(&fixed::jump_through(at, target)));
        assert_eq!((direct.code(), direct.near_branch64()), (Code::Jmp_rel32_64, target as u64));
        assert_eq!((indirect.code(), indirect.ip_rel_memory_address()), (Code::Jmp_rm64, target as u64));
    }
    let load = read(&fixed::mov_eax(0x8765_4321));
    assert_eq!(
        (load.code(), load.op0_register(), load.immediate32()),
        (Code::Mov_r32_imm32, Register::EAX, 0x8765_4321)
    );
}

#[test]
fn padding_does_nothing_up_to_its_end() {
    for end in 1..20 {
        let padding = decode(|asm| asm.pad_to(end));
        assert!(padding.iter().all(|it| it.mnemonic() == iced_x86::Mnemonic::Nop));
        assert_eq!(padding.iter().map(Instruction::len).sum::<usize>(), end as usize);
    }
}
