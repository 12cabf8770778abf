use stoker_abi::CompiledFunction;

use super::*;

/// What the decoded instructions leave in their register, and how many they are.
fn evaluate(value: u64) -> (u64, usize) {
    let lines = lines(|asm| asm.mov_imm(x(7), value));
    let result = lines.iter().fold(0xdead_beef_dead_beef, |old, line| {
        let (start, operand) = line.split_once("#0x").unwrap();
        let (digits, shift) = operand.split_once(", lsl #").unwrap_or((operand, "0"));
        let (number, shift) = (u64::from_str_radix(digits, 16).unwrap(), shift.parse::<u8>().unwrap());
        let new = match start.split_once(' ').unwrap().0 {
            "mov" | "movz" | "orr" => number << shift,
            "movn" => !(number << shift),
            "movk" => old & !(0xffff << shift) | number << shift,
            _ => panic!("{line}"),
        };
        if start.contains("w7") { new & 0xffff_ffff } else { new }
    });
    (result, lines.len())
}

#[test]
fn integers() {
    let halfwords = [0, 1, 0x00ff, 0x1234, 0x5555, 0x8000, 0xfffe, 0xffff];
    for choice in 0..1 << 12 {
        let parts = [0, 1, 2, 3].map(|index| halfwords[choice >> (3 * index) & 7]);
        let value = parts.into_iter().fold(0, |value, part| value << 16 | part);
        let (result, length) = evaluate(value);
        assert_eq!(result, value);
        let others = |filling| parts.iter().filter(|&&part| part != filling).count();
        assert!(length <= others(0).min(others(0xffff)).max(1), "{value:#x}");
    }
    for mask in integer::bit_masks(32).into_iter().chain(integer::bit_masks(64)) {
        assert_eq!(evaluate(mask), (mask, 1));
    }
    for (value, length) in [(0xffff_1234, 1), (0x5555_1234_5555_5555, 2), (0x00ff_ffff_fff0_1234, 2)] {
        assert_eq!(evaluate(value), (value, length));
    }
    for (w, r, [d, ..]) in cases() {
        let top = w.bits() - 16;
        check!(move_wide(MoveWide::Movk, w, x(d), 0x8001, top), "movk {r}{d}, #0x8001, lsl #{top}");
    }
}

#[test]
fn floats() {
    for exponent in -3..=4 {
        for sixteenths in (16..32).flat_map(|it| [it, -it]) {
            let value = f64::from(sixteenths) / 16.0 * 2f64.powi(exponent);
            let (single, double) = (u128::from((value as f32).to_bits()), u128::from(value.to_bits()));
            for (bits, bytes, start) in [(single, 4, "fmov s21, #"), (double, 8, "fmov d21, #")] {
                let text = lines(|asm| asm.vector_constant(v(21), bits, bytes)).join("; ");
                assert_eq!(text.strip_prefix(start).map(str::parse), Some(Ok(value)), "{text}");
            }
        }
    }
    for value in [32.0, 0.0625, 1.03125, f64::MAX] {
        assert!(lines(|asm| asm.vector_constant(v(0), value.to_bits().into(), 8))[0].starts_with("ldr d0"));
    }
}

#[test]
fn vectors() {
    let halves: [(u64, &str); 15] = [
        (0, "movi v10.2d, #0x0"),
        (0xff00_ffff_0000_00ff, "movi v10.2d, #0xff00ffff000000ff"),
        (0xa5a5_a5a5_a5a5_a5a5, "movi v10.16b, #0xa5"),
        (0x005a_005a_005a_005a, "movi v10.8h, #0x5a"),
        (0xa500_a500_a500_a500, "movi v10.8h, #0xa5, lsl #8"),
        (0x7fff_7fff_7fff_7fff, "mvni v10.8h, #0x80, lsl #8"),
        (0x0000_00a5_0000_00a5, "movi v10.4s, #0xa5"),
        (0x0000_a500_0000_a500, "movi v10.4s, #0xa5, lsl #8"),
        (0x00a5_0000_00a5_0000, "movi v10.4s, #0xa5, lsl #16"),
        (0x8000_0000_8000_0000, "movi v10.4s, #0x80, lsl #24"),
        (0x7fff_ffff_7fff_ffff, "mvni v10.4s, #0x80, lsl #24"),
        (0x0000_a5ff_0000_a5ff, "movi v10.4s, #0xa5, msl #8"),
        (0xff5a_0000_ff5a_0000, "mvni v10.4s, #0xa5, msl #16"),
        (0x3f80_0000_3f80_0000, "fmov v10.4s, #1.0"),
        (0xc004_0000_0000_0000, "fmov v10.2d, #-2.5"),
    ];
    for (half, text) in halves {
        check!(vector_constant(v(10), u128::from(half) << 64 | u128::from(half), 16), "{text}");
    }
    check!(vector_constant(v(21), 0xff00, 16), "movi d21, #0xff00");
    check!(vector_constant(v(21), 0x11_0000_0011, 16), "movi v21.2s, #0x11");
    check!(vector_constant(v(21), 0x8000_0000, 4), "movi v21.4s, #0x80, lsl #24");
}

fn listing(reach: Reach) -> Vec<String> {
    let code = assemble(reach, |asm| {
        asm.vector_constant(v(1), 0x1234_5678, 4);
        asm.vector_constant(v(2), 1 << 64 | 2, 16);
        asm.vector_constant(v(3), 0x1234_5678, 4);
    });
    let compiled = CompiledFunction { code: code.unwrap(), ..CompiledFunction::default() };
    disassemble(&compiled, &|_| unreachable!()).lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn literals_are_shared_and_aligned() {
    let loads = ["0  ldr s1, 0x20", "4  ldr q2, 0x10", "8  ldr s3, 0x20", "c  udf #0x0"];
    let pool = ["10  0x00000000000000010000000000000002", "20  0x12345678"];
    assert_eq!(listing(Reach::Short), [&loads[..], &pool].concat());
}

#[test]
fn literals_of_long_code_are_beside_their_loads() {
    let first = ["0  ldr s1, 0x8", "4  b 0xc", "8  0x12345678"];
    let second = ["c  ldr q2, 0x14", "10  b 0x24", "14  0x00000000000000010000000000000002"];
    assert_eq!(listing(Reach::Long)[..6], [first, second].concat());
}
