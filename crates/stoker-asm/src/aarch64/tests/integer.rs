use super::*;

const ARITHMETIC: [Alu; 4] = [Alu::Add, Alu::Adds, Alu::Sub, Alu::Subs];
const LOGICAL: [Alu; 8] = [Alu::And, Alu::Ands, Alu::Orr, Alu::Eor, Alu::Bic, Alu::Bics, Alu::Orn, Alu::Eon];

#[test]
fn registers_plain_shifted_and_extended() {
    for (w, r, [d, n, m, _]) in cases() {
        for op in ARITHMETIC.into_iter().chain(LOGICAL) {
            let start = format!("{} {r}{d}, {r}{n}, {r}{m}", name(op));
            check!(alu(op, w, x(d), x(n), x(m)), "{start}");
            let shifts = [Shift::Lsl, Shift::Lsr, Shift::Asr, Shift::Ror];
            for &shift in &shifts[..if LOGICAL.contains(&op) { 4 } else { 3 }] {
                for by in [1, w.bits() - 1] {
                    check!(alu_shifted(op, w, x(d), x(n), x(m), shift, by), "{start}, {} #{by}", name(shift));
                }
            }
        }
        for op in ARITHMETIC {
            use self::Extend::*;
            for extend in [Uxtb, Uxth, Uxtw, Uxtx, Sxtb, Sxth, Sxtw, Sxtx] {
                let index = if matches!(extend, Uxtx | Sxtx) { r } else { 'w' };
                let how = if extend == Uxtw || (w, extend) == (W64, Uxtx) { name(Shift::Lsl) } else { name(extend) };
                let start = format!("{} {r}{d}, {r}{n}, {index}{m}, {how}", name(op));
                for by in [3, 4] {
                    check!(alu_extended(op, w, x(d), x(n), x(m), extend, by), "{start} #{by}");
                }
            }
        }
        check!(cmp(w, x(n), x(m)), "cmp {r}{n}, {r}{m}");
        check!(tst(w, x(n), x(m)), "tst {r}{n}, {r}{m}");
        check!(neg(w, x(d), x(m)), "neg {r}{d}, {r}{m}");
        check!(mov(w, x(d), x(m)), "mov {r}{d}, {r}{m}");
    }
    check!(mov_sp(FP, SP), "mov x29, sp");
    check!(mov_sp(SP, FP), "mov sp, x29");
}

#[test]
fn arithmetic_immediates() {
    for (w, r, [d, n, s, _]) in cases() {
        for (op, opposite) in ARITHMETIC.into_iter().zip(["sub", "subs", "add", "adds"]) {
            let forms = [(1, "#0x1"), (0xfff, "#0xfff"), (0x1000, "#0x1, lsl #12"), (0xff_f000, "#0xfff, lsl #12")];
            for (value, text) in forms {
                check!(alu_imm(op, w, x(d), x(n), value, x(s)), "{} {r}{d}, {r}{n}, {text}", name(op));
                check!(alu_imm(op, w, x(d), x(n), -value, x(s)), "{opposite} {r}{d}, {r}{n}, {text}");
            }
            assert!([0x1001, -0x1001, 1 << 24, i32::MIN.into()].into_iter().all(|value| !op.takes(w, value)));
        }
        check!(cmp_imm(w, x(n), 0, x(s)), "cmp {r}{n}, #0x0");
        check!(cmp_imm(w, x(n), -5, x(s)), "cmn {r}{n}, #0x5");
        check!(cmp_imm(w, x(n), 0x1001, x(s)), "mov w{s}, #0x1001; cmp {r}{n}, {r}{s}");
    }
    let (to, from, scratch) = (x(1), x(2), x(3));
    check!(alu_imm(Alu::Add, W32, to, from, 0xffff_ffff, scratch), "sub w1, w2, #0x1");
    check!(alu_imm(Alu::Add, W64, to, from, -0x12_3456, scratch), "sub x1, x2, #0x123, lsl #12; sub x1, x1, #0x456");
    check!(alu_imm(Alu::Sub, W64, SP, FP, 1 << 24, scratch), "mov w3, #0x1000000; sub sp, x29, x3");
    check!(alu_imm(Alu::Add, W64, to, SP, 1 << 24, to), "mov w1, #0x1000000; add x1, sp, x1");
    check!(alu_imm(Alu::Eor, W32, to, from, 5, scratch), "mov w3, #0x5; eor w1, w2, w3");
}

/// Every number that the manual's `DecodeBitMasks` can yield, for a register of so many bits.
pub fn bit_masks(bits: u8) -> std::collections::BTreeSet<u64> {
    let elements = [2, 4, 8, 16, 32, 64].into_iter().filter(|&size| size <= bits);
    let runs = elements.flat_map(|size| (1..size).flat_map(move |ones| (0..size).map(move |by| (size, ones, by))));
    runs.map(|(size, ones, by)| (0..bits).map(|bit| u64::from((bit + by) % size < ones) << bit).sum()).collect()
}

#[test]
fn logical_immediates() {
    for (w, r, count) in [(W32, 'w', 1302), (W64, 'x', 5334)] {
        let masks = bit_masks(w.bits());
        assert_eq!(masks.len(), count);
        for &mask in &masks {
            check!(alu_imm(Alu::And, w, x(1), x(2), mask.cast_signed(), x(3)), "and {r}1, {r}2, #{mask:#x}");
            for near in (0..w.bits()).map(|bit| mask ^ 1 << bit) {
                assert_eq!(Alu::And.takes(w, near.cast_signed()), masks.contains(&near), "{near:#x}");
            }
        }
    }
    for (w, r, [d, n, s, _]) in cases() {
        for (index, op) in LOGICAL.into_iter().enumerate() {
            let value = if index < 4 { 0x70 } else { !0x70 };
            check!(alu_imm(op, w, x(d), x(n), value, x(s)), "{} {r}{d}, {r}{n}, #0x70", name(LOGICAL[index % 4]));
        }
    }
}

#[test]
fn products_quotients_and_counts() {
    use Binary::*;
    for (w, r, [d, n, m, a]) in cases() {
        for op in [Udiv, Sdiv, Lsl, Lsr, Asr, Ror, Adc, Adcs, Sbc, Sbcs, Mul] {
            check!(binary(op, w, x(d), x(n), x(m)), "{} {r}{d}, {r}{n}, {r}{m}", name(op));
        }
        for (op, r) in [(Smull, 'w'), (Umull, 'w'), (Smulh, 'x'), (Umulh, 'x')] {
            check!(binary(op, W64, x(d), x(n), x(m)), "{} x{d}, {r}{n}, {r}{m}", name(op));
        }
        for op in [MultiplyAdd::Madd, MultiplyAdd::Msub] {
            check!(multiply_add(op, w, x(d), x(n), x(m), x(a)), "{} {r}{d}, {r}{n}, {r}{m}, {r}{a}", name(op));
        }
        for op in [MultiplyAdd::Smaddl, MultiplyAdd::Umaddl] {
            check!(multiply_add(op, W64, x(d), x(n), x(m), x(a)), "{} x{d}, w{n}, w{m}, x{a}", name(op));
        }
        for op in [Unary::Rbit, Unary::Clz] {
            check!(unary(op, w, x(d), x(n)), "{} {r}{d}, {r}{n}", name(op));
        }
    }
}

#[test]
fn shifts_and_bit_fields() {
    for (w, r, [d, n, ..]) in cases() {
        for shift in [Shift::Lsl, Shift::Lsr, Shift::Asr, Shift::Ror] {
            for by in 1..w.bits() {
                check!(shift_imm(shift, w, x(d), x(n), by), "{} {r}{d}, {r}{n}, #{by:#x}", name(shift));
            }
        }
        for (lowest, bits) in [(1, 1), (3, 20), (w.bits() - 3, 2), (1, w.bits() - 2)] {
            let operands = format!("{r}{d}, {r}{n}, #{lowest:#x}, #{bits:#x}");
            check!(ubfx(w, x(d), x(n), lowest, bits), "ubfx {operands}");
            check!(sbfx(w, x(d), x(n), lowest, bits), "sbfx {operands}");
            check!(ubfiz(w, x(d), x(n), lowest, bits), "ubfiz {operands}");
            check!(bfi(w, x(d), x(n), lowest, bits), "bfi {operands}");
        }
        for (extend, r) in [(Extend::Uxtb, 'w'), (Extend::Uxth, 'w'), (Extend::Sxtb, r), (Extend::Sxth, r)] {
            check!(extend(extend, w, x(d), x(n)), "{} {r}{d}, w{n}", name(extend));
        }
        check!(extend(Extend::Sxtw, W64, x(d), x(n)), "sxtw x{d}, w{n}");
        check!(extend(Extend::Uxtw, W64, x(d), x(n)), "mov w{d}, w{n}");
        check!(extend(Extend::Sxtx, W64, x(d), x(n)), "mov x{d}, x{n}");
    }
}

#[test]
fn conditional_instructions() {
    for (w, r, [d, n, m, _]) in cases() {
        for (cond, c) in CONDITIONS {
            for op in [Select::Csel, Select::Csinc, Select::Csinv, Select::Csneg] {
                check!(select(op, w, x(d), x(n), x(m), cond), "{} {r}{d}, {r}{n}, {r}{m}, {c}", name(op));
            }
            check!(csel(w, x(d), x(n), x(m), cond), "csel {r}{d}, {r}{n}, {r}{m}, {c}");
            check!(cset(x(d), cond), "cset w{d}, {c}");
            check!(csetm(w, x(d), cond), "csetm {r}{d}, {c}");
            check!(ccmp(w, x(n), x(m), 9, cond), "ccmp {r}{n}, {r}{m}, #0x9, {c}");
            check!(ccmp_imm(w, x(n), 31, 6, cond), "ccmp {r}{n}, #0x1f, #0x6, {c}");
            check!(ccmp_imm(w, x(n), -1, 15, cond), "ccmn {r}{n}, #0x1, #0xf, {c}");
        }
    }
    for (one, other) in [(Cond::EQ, Cond::EQ), (Cond::LO, Cond::HI), (Cond::HS, Cond::LS), (Cond::LT, Cond::GT)] {
        assert_eq!([one.swapped(), other.swapped(), (!one).swapped()], [other, one, !other]);
    }
}

#[test]
fn instructions_can_be_amended() {
    let amended = lines(|asm| {
        asm.alu_imm(Alu::Subs, W32, x(21), x(10), 0xaaa, ZR);
        asm.alu_imm(Alu::Add, W64, x(10), x(21), 0x55_5000, ZR);
        asm.nop();
        asm.take_back();
        asm.set_immediate(0, 0x555);
        asm.set_immediate(4, 0xaaa);
    });
    assert_eq!(amended, ["subs w21, w10, #0x555", "add x10, x21, #0xaaa, lsl #12"]);
}
