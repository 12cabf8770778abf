use super::*;

/// Each access, the end of its mnemonic, and the letter of its register.
const ACCESSES: [(Access, &str, char); 14] = [
    (Access::U8, "b", 'w'),
    (Access::U16, "h", 'w'),
    (Access::W, "", 'w'),
    (Access::X, "", 'x'),
    (Access::I8ToW, "sb", 'w'),
    (Access::I8ToX, "sb", 'x'),
    (Access::I16ToW, "sh", 'w'),
    (Access::I16ToX, "sh", 'x'),
    (Access::I32ToX, "sw", 'x'),
    (Access::B, "", 'b'),
    (Access::H, "", 'h'),
    (Access::S, "", 's'),
    (Access::D, "", 'd'),
    (Access::Q, "", 'q'),
];

/// Each way to address an access, the middle of its mnemonic, and its text.
fn addresses(access: Access, n: u8, m: u8) -> Vec<(Mem, &'static str, String)> {
    let (size, base, index) = (i32::from(access.bytes()), x(n), x(m));
    let mut all = vec![
        (Mem::at(SP, 0), "r", "[sp]".to_owned()),
        (Mem::indexed(base, index), "r", format!("[x{n}, x{m}]")),
        (Mem::Indexed(base, index, Extend::Uxtw), "r", format!("[x{n}, w{m}, uxtw]")),
        (Mem::Indexed(base, index, Extend::Sxtw), "r", format!("[x{n}, w{m}, sxtw #0]")),
    ];
    for offset in [size, 4095 * size] {
        all.push((Mem::at(base, offset), "r", format!("[x{n}, {}]", hex(offset))));
    }
    for offset in [-256, -1, 255] {
        all.push((Mem::PreIndex(base, offset), "r", format!("[x{n}, {}]!", hex(offset))));
        all.push((Mem::PostIndex(base, offset), "r", format!("[x{n}], {}", hex(offset))));
        if offset < 0 || size > 1 {
            all.push((Mem::at(base, offset), "ur", format!("[x{n}, {}]", hex(offset))));
        }
    }
    if size > 1 {
        all.push((Mem::Scaled(base, index, Extend::Uxtx), "r", format!("[x{n}, x{m}, lsl #{}]", size.ilog2())));
        all.push((Mem::Scaled(base, index, Extend::Uxtw), "r", format!("[x{n}, w{m}, uxtw #{}]", size.ilog2())));
    }
    all
}

#[test]
fn loads_and_stores() {
    for [t, n, m, _] in NUMBERS {
        for (access, end, r) in ACCESSES {
            let reg = if matches!(r, 'w' | 'x') { x(t) } else { v(t) };
            for (mem, middle, text) in addresses(access, n, m) {
                check!(load(access, reg, mem), "ld{middle}{end} {r}{t}, {text}");
                if !end.starts_with('s') {
                    check!(store(access, reg, mem), "st{middle}{end} {r}{t}, {text}");
                }
            }
            if access.bytes() >= 4 {
                check!(load_relative(access, reg, 0xf_fffc), "ldr{end} {r}{t}, 0xffffc");
            }
        }
    }
}

#[test]
fn pairs() {
    for [t, u, n, _] in NUMBERS {
        for (access, _, r) in ACCESSES.into_iter().filter(|&(access, end, _)| access.bytes() >= 4 && end.is_empty()) {
            let size = i32::from(access.bytes());
            for offset in [-64 * size, -size, size, 63 * size] {
                let forms = [
                    (Mem::at(x(n), offset), format!("[x{n}, {}]", hex(offset))),
                    (Mem::PreIndex(x(n), offset), format!("[x{n}, {}]!", hex(offset))),
                    (Mem::PostIndex(x(n), offset), format!("[x{n}], {}", hex(offset))),
                ];
                for (mem, text) in forms {
                    check!(load_pair(access, x(t), x(u), mem), "ldp {r}{t}, {r}{u}, {text}");
                    check!(store_pair(access, x(t), x(u), mem), "stp {r}{t}, {r}{u}, {text}");
                }
            }
            assert!([-65 * size, 1, 64 * size].into_iter().all(|offset| !access.pair_reaches(offset.into())));
        }
    }
}

#[test]
fn far_offsets() {
    let cases = [
        (0x7ff8, "ldr x1, [x2, #0x7ff8]"),
        (0x8000, "add x3, x2, #0x8, lsl #12; ldr x1, [x3]"),
        (0x101, "add x3, x2, #0x101; ldr x1, [x3]"),
        (-0x108, "sub x3, x2, #0x108; ldr x1, [x3]"),
        (-0x1008, "sub x3, x2, #0x2, lsl #12; ldr x1, [x3, #0xff8]"),
        (0x1101, "mov w3, #0x1101; ldr x1, [x2, x3]"),
        (1 << 40, "mov x3, #0x10000000000; ldr x1, [x2, x3]"),
    ];
    for (offset, text) in cases {
        let lines = lines(|asm| {
            let mem = asm.address(Access::X, x(2), offset, x(3));
            asm.load(Access::X, x(1), mem);
        });
        assert_eq!(lines.join("; "), text);
    }
}

#[test]
#[should_panic = "out of the instruction's reach"]
fn an_offset_is_never_cut_short() {
    lines(|asm| asm.load(Access::W, x(1), Mem::at(x(2), -257)));
}

#[test]
fn atomics() {
    use Atomic::*;
    let updates = [(Add, "ldadd"), (Clear, "ldclr"), (Eor, "ldeor"), (Set, "ldset"), (Swap, "swp")];
    for [t, n, s, _] in NUMBERS {
        for (access, end, r) in &ACCESSES[..4] {
            let bytes = access.bytes();
            assert_eq!(Access::unsigned(bytes), *access);
            check!(load_acquire(bytes, x(t), x(n)), "ldar{end} {r}{t}, [x{n}]");
            check!(store_release(bytes, x(t), x(n)), "stlr{end} {r}{t}, [x{n}]");
            check!(load_exclusive(bytes, x(t), x(n)), "ldaxr{end} {r}{t}, [x{n}]");
            check!(store_exclusive(bytes, x(s), x(t), x(n)), "stlxr{end} w{s}, {r}{t}, [x{n}]");
            check!(compare_and_swap(bytes, x(s), x(t), x(n)), "casal{end} {r}{s}, {r}{t}, [x{n}]");
            for (op, start) in updates {
                check!(atomic(op, bytes, x(s), x(t), x(n)), "{start}al{end} {r}{s}, {r}{t}, [x{n}]");
            }
        }
    }
}
