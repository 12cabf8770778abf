use super::*;

fn pad(asm: &mut Assembler, end: u32) {
    asm.buffer.resize(end as usize, 0);
}

/// Each kind of test, and its branch's text up to the target.
fn tests() -> Vec<(Test, String)> {
    let mut all = vec![(Cond::ALWAYS.into(), "b".to_owned())];
    all.extend(CONDITIONS.map(|(cond, name)| (cond.into(), format!("b.{name}"))));
    for (w, r, [t, bit, ..]) in cases() {
        let bit = bit + w.bits() - 32;
        all.push((Test::Zero(w, x(t)), format!("cbz {r}{t},")));
        all.push((!Test::Zero(w, x(t)), format!("cbnz {r}{t},")));
        all.push((Test::BitClear(x(t), bit), format!("tbz {r}{t}, #{bit:#x},")));
        all.push((!Test::BitClear(x(t), bit), format!("tbnz {r}{t}, #{bit:#x},")));
    }
    all
}

#[test]
fn branches_of_every_kind_share_a_label() {
    let tests = tests();
    let lines = lines(|asm| {
        let mut label = Label::default();
        tests.iter().for_each(|&(test, _)| asm.jump(test, &mut label));
        let skips: Vec<_> = tests.iter().map(|&(test, _)| asm.skip(test)).collect();
        asm.bind(label);
        skips.into_iter().for_each(|skip| asm.land(skip));
        let target = asm.offset();
        tests.iter().for_each(|&(test, _)| asm.jump_back(test, target));
    });
    let expected = tests.iter().cycle().take(3 * tests.len()).map(|(_, text)| format!("{text} {:#x}", 8 * tests.len()));
    assert_eq!(lines, expected.collect::<Vec<_>>());
}

#[test]
fn a_far_label_asks_for_a_longer_reach() {
    let limits = [
        (Test::BitSet(x(1), 2), 32 << 10, Reach::Medium, "tbnz w1, #0x2,", "tbz w1, #0x2,"),
        (Test::Zero(W64, x(1)), 1 << 20, Reach::Long, "cbz x1,", "cbnz x1,"),
        (Cond::LT.into(), 1 << 20, Reach::Long, "b.lt", "b.ge"),
    ];
    for (test, limit, longer, text, opposite) in limits {
        let forwards = |reach, target| {
            assemble(reach, |asm| {
                let mut label = Label::default();
                asm.jump(test, &mut label);
                pad(asm, target);
                asm.bind(label);
            })
        };
        assert_eq!(text_at(&forwards(Reach::Short, limit - 4).unwrap(), 0), format!("{text} {:#x}", limit - 4));
        assert_eq!(forwards(Reach::Short, limit).unwrap_err().retry, Some(longer));
        let code = forwards(longer, limit).unwrap();
        assert_eq!([text_at(&code, 0), text_at(&code, 4)], [format!("{opposite} 0x8"), format!("b {limit:#x}")]);

        let code = assemble(Reach::Short, |asm| {
            pad(asm, limit);
            asm.jump_back(test, 0);
            asm.jump_back(test, 0);
        });
        let (code, at) = (code.unwrap(), limit as usize);
        let expected = [format!("{text} 0x0"), format!("{opposite} {:#x}", at + 12), "b 0x0".to_owned()];
        assert_eq!([at, at + 4, at + 8].map(|at| text_at(&code, at)), expected);
    }
}

#[test]
fn no_reference_is_lost_behind_a_far_one() {
    let linked = assemble(Reach::Short, |asm| {
        let mut label = Label::default();
        asm.jump(Cond::ALWAYS, &mut label);
        pad(asm, 64 << 10);
        asm.jump(Test::BitSet(x(1), 2), &mut label);
        asm.bind(label);
    });
    assert_eq!(linked.unwrap_err().retry, Some(Reach::Medium));
    let literal = assemble(Reach::Medium, |asm| {
        asm.vector_constant(v(0), 0x1234_5678, 4);
        pad(asm, 1 << 20);
    });
    assert_eq!(literal.unwrap_err().retry, Some(Reach::Long));
    let too_long = assemble(Reach::Long, |asm| {
        asm.nop();
        asm.jump_at(0, 128 << 20);
    });
    assert_eq!(too_long.unwrap_err().retry, None);
}

/// The decoder's own account of a distance, which the listing replaces.
fn decoded(word: u32) -> String {
    use yaxpeax_arch::{Decoder, U8Reader};
    let decoder = yaxpeax_arm::armv8::a64::InstDecoder::default();
    decoder.decode(&mut U8Reader::new(&word.to_le_bytes())).unwrap().to_string()
}

#[test]
fn distances_at_their_limits() {
    let at = 0x7f00_1234_5678_usize;
    let forms = [
        (fixed::jump(0, 0), "b", 128 << 20, 4),
        (fixed::call(0, 0), "bl", 128 << 20, 4),
        (0x5400_0001, "b.ne", 1 << 20, 4),
        (0xb400_0015, "cbz x21,", 1 << 20, 4),
        (0x3608_0015, "tbz w21, #0x1,", 32 << 10, 4),
        (fixed::load_relative(x(21), 0, 0), "ldr x21,", 1 << 20, 4),
        (fixed::adr(x(10), 0, 0), "adr x10,", 1 << 20, 1),
        (fixed::adrp(x(21), 0, 0), "adrp x21,", 4 << 30, 4096_isize),
    ];
    for (mut word, text, limit, step) in forms {
        for distance in [-limit, -step, step, 2 * step, limit - step] {
            let target = at.wrapping_add_signed(distance);
            word = fixed::relocate(word, at, target);
            let sign = if distance < 0 { '-' } else { '+' };
            assert_eq!(decoded(word), format!("{text} ${sign}{:#x}", distance.unsigned_abs()));
            assert_eq!(fixed::target(word, at), Some(target & !(step.cast_unsigned() - 1)));
        }
    }
    assert!(fixed::reaches(at, at - BRANCH_REACH) && !fixed::reaches(at, at + BRANCH_REACH));
    assert_eq!(decoded(fixed::adrp(x(1), 0x1ffc, 0x2000)), "adrp x1, $+0x1000");
    assert_eq!(decoded(fixed::add_in_page(x(1), x(30), 0x5fff)), "add x1, x30, #0xfff");
    assert_eq!(decoded(fixed::load_in_page(x(30), x(1), 0x5ff8)), "ldr x30, [x1, #0xff8]");
    assert_eq!(decoded(fixed::relocate(0xb93f_fe11, at, 0x5804)), "str w17, [x16, #0x804]");
    assert_eq!(decoded(fixed::relocate(0x3dc0_0211, at, 0x5810)), "ldr q17, [x16, #0x810]");
}

#[test]
fn addresses_calls_and_returns() {
    for [n, ..] in NUMBERS {
        check!(br(x(n)), "br x{n}");
        check!(blr(x(n)), "blr x{n}");
        check!(adr(x(n), 0x1235), "adr x{n}, 0x1235");
        check!(adrp(x(n), 0x1236), "adrp x{n}, 0x1236000");
        check!(word(fixed::movz(x(n), 0x8001)), "mov w{n}, #0x8001");
        check!(word(fixed::movk_high(x(n), 0x8001)), "movk w{n}, #0x8001, lsl #16");
    }
    let table = lines(|asm| {
        let start = asm.adr_ahead(x(3));
        asm.bl(0x40);
        asm.ret();
        asm.land(start);
        asm.nop();
        asm.jump_at(12, 4);
    });
    assert_eq!(table, ["adr x3, 0xc", "bl 0x44", "ret", "b 0x4"]);
}

#[test]
fn system_instructions() {
    use SystemRegister::*;
    check!(barrier(Barrier::DmbIsh), "dmb ish");
    check!(barrier(Barrier::DmbIshLd), "dmb ishld");
    check!(barrier(Barrier::DmbIshSt), "dmb ishst");
    check!(barrier(Barrier::DsbIsh), "dsb ish");
    check!(barrier(Barrier::Isb), "isb");
    check!(barrier(Barrier::Csdb), "csdb");
    check!(nop(), "nop");
    check!(udf(0xc11f), "udf #0xc11f");
    check!(brk(0x8001), "brk #0x8001");
    check!(svc(0x8001), "svc #0x8001");
    // The decoder gives most by their coordinates in the manual.
    let registers = [
        (CtrEl0, "s3_3_c0_c0_1"),
        (Nzcv, "s3_3_c4_c2_0"),
        (Fpcr, "s3_3_c4_c4_0"),
        (Fpsr, "s3_3_c4_c4_1"),
        (TpidrEl0, "tpidr_el0"),
    ];
    for [t, ..] in NUMBERS {
        check!(cache(Cache::DcCvau, x(t)), "sys #0x3, c7, c11, #0x1, x{t}");
        check!(cache(Cache::IcIvau, x(t)), "sys #0x3, c7, c5, #0x1, x{t}");
        for (register, text) in registers {
            check!(mrs(x(t), register), "mrs x{t}, {text}");
        }
        // It reads only four bits of this register's number.
        check!(msr(Nzcv, x(t % 16)), "msr s3_3_c4_c2_0, x{}", t % 16);
    }
}
