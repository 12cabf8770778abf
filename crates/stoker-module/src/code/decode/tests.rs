//! The short way must accept, refuse and report just what the general way does.

use arbitrary::Unstructured;

use super::{Decoder, Scratch, Sink};
use crate::instr::Instr;
use crate::{Module, Opcode, Repr, Result};

/// An empty custom section, long enough for the short way to read the last body to its end.
const PADDING: [u8; 12] = [0, 10, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

#[derive(Default)]
struct Transcript(Vec<(u32, Opcode, String)>);

impl Sink<'_> for Transcript {
    #[inline(never)]
    fn instr(&mut self, offset: u32, opcode: Opcode, instr: Instr<'_>) {
        self.0.push((offset, opcode, format!("{instr:?}")));
    }
}

/// The instructions, the topmost operands that each leaves, and the verdict.
type Reading = (Vec<(u32, Opcode, String)>, Vec<Vec<Option<Repr>>>, Result<()>);

/// With `short`, it takes the short way where it can, and counts that.
fn read(module: &Module, function: u32, short: Option<&mut usize>) -> Reading {
    let (mut transcript, mut stacks, scratch) = (Transcript::default(), Vec::new(), &mut Scratch::default());
    let (is_short, mut ignored) = (short.is_some(), 0);
    let short = short.unwrap_or(&mut ignored);
    let mut run = || {
        let mut decoder = Decoder::new(module, function, scratch, |_, _| {})?;
        while decoder.offset < decoder.end {
            let before = decoder.offset;
            if is_short {
                decoder.run_common(before + 1, &mut transcript)?;
            }
            if decoder.offset == before {
                decoder.step(&mut transcript)?;
            } else {
                *short += 1;
            }
            stacks.push((0..decoder.height().min(20)).map(|depth| decoder.operand(depth)).collect());
        }
        decoder.finish(&mut transcript, scratch)
    };
    let outcome = run();
    (transcript.0, stacks, outcome)
}

/// Says whether the function is valid.
fn compare(bytes: &[u8], function: u32, short: &mut usize) -> bool {
    let module = Module::parse(Box::new([bytes, &PADDING].concat())).unwrap();
    let general = read(&module, function, None);
    assert_eq!(read(&module, function, Some(short)), general);
    general.2.is_ok()
}

#[test]
fn every_opcode_on_every_pair_of_operands() {
    let operands =
        ["", "(i32.const 0)", "(i64.const 0)", "(f32.const 0)", "(f64.const 0)", "(local.get 1)", "(local.get 2)"];
    let mut short = 0;
    for memory in ["", "(memory 1)", "(memory i64 1)"] {
        for (first, second) in operands.iter().flat_map(|first| operands.map(|second| (first, second))) {
            let text = format!(
                "{memory} (global (mut i64) (i64.const 0)) (global i32 (i32.const 0))
                (func (param f32 v128 externref) (block {first} {second} nop nop nop unreachable))"
            );
            let mut bytes = wat::parse_str(text).unwrap();
            let at = bytes.len() - 6;
            let opcodes = if memory.is_empty() { 0..=0xff } else { 0x28..=0x40 };
            for opcode in opcodes {
                let immediates: &[u8] = if opcode < 0x45 { &[0, 1, 2, 3, 4, 0x40, 0x80] } else { &[1] };
                for &immediate in immediates {
                    bytes[at..at + 2].copy_from_slice(&[opcode, immediate]);
                    compare(&bytes, 0, &mut short);
                }
            }
        }
    }
    assert!(short > 100_000, "{short}");
}

#[test]
fn random_functions_with_a_byte_changed() {
    let mut state = 1_u64;
    let mut random = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize
    };
    let (mut short, mut verdicts) = (0, [0, 0]);
    for _ in 0..150 {
        let entropy: Vec<u8> = (0..3000).map(|_| random() as u8).collect();
        let config = wasm_smith::Config {
            min_types: 1,
            min_funcs: 3,
            max_imports: 0,
            max_instructions: 60,
            gc_enabled: false,
            simd_enabled: random() % 4 == 0,
            ..Default::default()
        };
        let bytes = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy)).unwrap().to_bytes();
        let Ok(module) = Module::parse(Box::new(bytes.clone())) else { continue };
        for function in module.defined_functions().take(3) {
            let body = module.body(function);
            for round in 0..12 {
                let mut changed = bytes.clone();
                if round > 0 {
                    changed[body.start as usize + random() % body.len()] = random() as u8;
                }
                verdicts[usize::from(compare(&changed, function, &mut short))] += 1;
            }
        }
    }
    assert!(short > 10_000 && verdicts.iter().all(|&count| count > 300), "{short} {verdicts:?}");
}
