use super::neon::Lanes::{self, *};
use super::*;

const FULL: &[Lanes] = &[B16, H8, S4, D2];
const NARROW: &[Lanes] = &[B8, B16, H4, H8, S2, S4];

/// Operations by name, the lanes that they take, and their operands. `T` stands for the lanes, `W` for those twice as wide,
/// `D`, `N` and `M` for the registers, and `P` for the one after `N`.
const FORMS: &[(&str, &[Lanes], &str)] = &[
    ("add sub sqadd uqadd sqsub uqsub sshl ushl cmeq cmgt cmhi cmge cmhs addp", FULL, "vD.T, vN.T, vM.T"),
    ("uzp1 uzp2 trn1 trn2 zip1 zip2", FULL, "vD.T, vN.T, vM.T"),
    ("mul urhadd smax umax smin umin umaxp", NARROW, "vD.T, vN.T, vM.T"),
    ("sqrdmulh", &[H8, S4], "vD.T, vN.T, vM.T"),
    ("and bic orr eor bsl bit bif", &[B8, B16], "vD.T, vN.T, vM.T"),
    ("fadd fsub fmul fdiv fmax fmin fmla fmls fcmeq fcmge fcmgt", &[S2, S4, D2], "vD.T, vN.T, vM.T"),
    ("smull umull umlal", NARROW, "vD.W, vN.T, vM.T"),
    ("tbl", &[B16], "vD.T, {vN.T}, vM.T"),
    ("tbl_pair", &[B16], "vD.T, {vN.T, vP.T}, vM.T"),
    ("abs neg", FULL, "vD.T, vN.T"),
    ("cnt mvn rev16", &[B8, B16], "vD.T, vN.T"),
    ("rev32", &[B16, H8], "vD.T, vN.T"),
    ("rev64", NARROW, "vD.T, vN.T"),
    ("cmeq_zero cmlt_zero", FULL, "vD.T, vN.T, #0x0"),
    ("saddlp uaddlp sadalp", &[B16], "vD.8h, vN.T"),
    ("saddlp uaddlp sadalp", &[H8], "vD.4s, vN.T"),
    ("xtn sqxtn uqxtn sqxtun", NARROW, "vD.T, vN.W"),
    ("fabs fneg fsqrt frintn frintp frintm frintz scvtf ucvtf fcvtzs fcvtzu", &[S2, S4, D2], "vD.T, vN.T"),
    ("fcvtn", &[S2, S4], "vD.T, vN.W"),
    ("fcvtl", &[S2, S4], "vD.W, vN.T"),
    ("uaddlp", &[S4], "vD.2d, vN.T"),
    ("addv", &[B8, B16], "bD, vN.T"),
    ("addv", &[H8], "hD, vN.T"),
    ("addv", &[S4], "sD, vN.T"),
];

/// The letter of a lane's size.
fn letter(lanes: Lanes) -> String {
    name(lanes)[..1].to_owned()
}

fn arrangement(lanes: Lanes) -> String {
    format!("{}{}", &name(lanes)[1..], letter(lanes))
}

fn expected(mnemonic: &str, lanes: Lanes, form: &str, [d, n, m, _]: [u8; 4]) -> String {
    let operands = form.chars().map(|symbol| match symbol {
        'D' => d.to_string(),
        'N' => n.to_string(),
        'P' => (n + 1).to_string(),
        'M' => m.to_string(),
        'T' => arrangement(lanes),
        'W' => arrangement(Lanes::of(2 * lanes.bytes())),
        _ => symbol.to_string(),
    });
    let half = if form.contains('W') && FULL.contains(&lanes) { "2" } else { "" };
    format!("{mnemonic}{half} {}", operands.collect::<String>())
}

#[test]
fn every_operation() {
    for &(constant, op) in neon::ALL {
        let constant = constant.to_lowercase();
        let forms: Vec<_> = FORMS.iter().filter(|(names, ..)| names.split(' ').any(|name| name == constant)).collect();
        assert!(!forms.is_empty(), "{constant} has no form");
        for numbers @ [d, n, m, _] in NUMBERS {
            for (form, &lanes) in forms.iter().flat_map(|&&(_, all, form)| all.iter().map(move |it| (form, it))) {
                let text = expected(constant.split('_').next().unwrap(), lanes, form, numbers);
                if form.contains('M') {
                    check!(neon3(op, lanes, v(d), v(n), v(m)), "{text}");
                } else {
                    check!(neon2(op, lanes, v(d), v(n)), "{text}");
                }
            }
        }
    }
}

#[test]
fn shifts_by_constants() {
    use neon::Shift::*;
    let forms = [
        ([Sshr, Ushr], FULL, "vD.T, vN.T", 0),
        ([Shl, Sli], FULL, "vD.T, vN.T", 1),
        ([Sshll, Ushll], NARROW, "vD.W, vN.T", 1),
    ];
    for numbers @ [d, n, ..] in NUMBERS {
        for (ops, all_lanes, form, spared) in forms {
            for (op, &lanes) in all_lanes.iter().flat_map(|lanes| ops.map(|op| (op, lanes))) {
                let start = expected(&name(op), lanes, form, numbers);
                for by in [1, lanes.bits() - spared] {
                    check!(shift_lanes(op, lanes, v(d), v(n), by), "{start}, #{by:#x}");
                }
            }
        }
    }
}

#[test]
fn lanes_in_registers_and_in_memory() {
    for [d, n, m, _] in NUMBERS {
        check!(mov_vector(v(d), v(n)), "mov v{d}.16b, v{n}.16b");
        for start in 0..16 {
            check!(ext(v(d), v(n), v(m), start), "ext v{d}.16b, v{n}.16b, v{m}.16b, #{start:#x}");
        }
        for &lanes in FULL {
            let (t, e, count) = (arrangement(lanes), letter(lanes), 16 / lanes.bytes());
            let r = if lanes == D2 { 'x' } else { 'w' };
            check!(dup(lanes, v(d), x(n)), "dup v{d}.{t}, {r}{n}");
            check!(load_splat(lanes, v(d), x(n)), "ld1r {{v{d}.{t}}}, [x{n}]");
            for (lane, other) in (0..count).zip((0..count).rev()) {
                check!(dup_lane(lanes, v(d), v(n), lane), "mov v{d}.{t}, v{n}.{e}[{lane}]");
                check!(ins(lanes, v(d), lane, x(n)), "mov v{d}.{e}[{lane}], {r}{n}");
                check!(ins_lane(lanes, v(d), lane, v(n), other), "mov v{d}.{e}[{lane}], v{n}.{e}[{other}]");
                check!(load_lane(lanes, v(d), lane, x(n)), "ld1 {{v{d}.{e}}}[{lane}], [x{n}]");
                check!(store_lane(lanes, v(d), lane, x(n)), "st1 {{v{d}.{e}}}[{lane}], [x{n}]");
                let umov = if lanes.bytes() < 4 { "umov" } else { "mov" };
                check!(umov(lanes, x(d), v(n), lane), "{umov} {r}{d}, v{n}.{e}[{lane}]");
                for (w, r) in [(W32, 'w'), (W64, 'x')].into_iter().filter(|(w, _)| lanes.bits() < w.bits()) {
                    check!(smov(w, lanes, x(d), v(n), lane), "smov {r}{d}, v{n}.{e}[{lane}]");
                }
            }
        }
    }
}

#[test]
fn scalars() {
    use float::Binary::*;
    use float::Convert::*;
    use float::Unary::*;
    for (w, r, [d, n, m, _]) in cases() {
        for (p, f, other) in [(Precision::Single, 's', 'd'), (Precision::Double, 'd', 's')] {
            for op in [Fmov, Fabs, Fneg, Fsqrt, Frintn, Frintp, Frintm, Frintz] {
                check!(float_unary(op, p, v(d), v(n)), "{} {f}{d}, {f}{n}", name(op));
            }
            for op in [Fmul, Fdiv, Fadd, Fsub, Fmax, Fmin] {
                check!(float_binary(op, p, v(d), v(n), v(m)), "{} {f}{d}, {f}{n}, {f}{m}", name(op));
            }
            for (to_float, to_integer) in [(Scvtf, Fcvtzs), (Ucvtf, Fcvtzu)] {
                check!(convert(to_float, w, p, v(d), x(n)), "{} {f}{d}, {r}{n}", name(to_float));
                check!(convert(to_integer, w, p, x(d), v(n)), "{} {r}{d}, {f}{n}", name(to_integer));
            }
            check!(fcvt(p, v(d), v(n)), "fcvt {other}{d}, {f}{n}");
            check!(fcmp(p, v(n), v(m)), "fcmp {f}{n}, {f}{m}");
            check!(fcmp_zero(p, v(n)), "fcmp {f}{n}, #0.0");
            for (cond, c) in CONDITIONS {
                check!(fcsel(p, v(d), v(n), v(m), cond), "fcsel {f}{d}, {f}{n}, {f}{m}, {c}");
                check!(fccmp(p, v(n), v(m), 9, cond), "fccmp {f}{n}, {f}{m}, #0x9, {c}");
            }
        }
        let f = if w == W32 { 's' } else { 'd' };
        check!(fmov_to_vector(w, v(d), x(n)), "fmov {f}{d}, {r}{n}");
        check!(fmov_from_vector(w, x(d), v(n)), "fmov {r}{d}, {f}{n}");
    }
}
