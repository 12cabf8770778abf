use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use stoker_abi::{CodeSite, CompiledFunction, Trap};

use super::{Placement, relax_branches};

const NOP: u8 = 0x90;

fn relaxed(code: &[u8], avoids_boundaries: bool) -> Option<CompiledFunction> {
    let sites = [CodeSite { code: code.len() as u32 - 1, position: 0, trap: None }].into_iter().collect();
    let mut compiled = CompiledFunction { code: code.into(), sites, ..CompiledFunction::default() };
    relax_branches(&mut compiled, &[], Placement { avoids_boundaries, ..Placement::default() }).map(|()| compiled)
}

fn instructions(code: &[u8]) -> Vec<Instruction> {
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().collect()
}

/// `top: cld…; add r11d, 1; cmp eax, 1000; jne top; ret`, after some more of `cld`.
fn counted_loop(before: usize, within: usize) -> Vec<u8> {
    let back = -(within as i32 + 18);
    let step = [0x41, 0x81, 0xc3, 1, 0, 0, 0, 0x3d, 0xe8, 3, 0, 0, 0x0f, 0x85];
    [&vec![0xfc; before + within][..], &step, &back.to_le_bytes(), &[0xc3]].concat()
}

#[test]
fn jumps_constants_and_the_epilogue_get_their_short_forms() {
    let short = relaxed(&counted_loop(0, 0), false).unwrap();
    assert_eq!(short.code, [0x41, 0x83, 0xc3, 1, 0x3d, 0xe8, 3, 0, 0, 0x75, 0xf5, 0xc3]);
    assert!(short.sites.at(11).is_some());
    // and rax, -2; add rsp, 16; mov rsp, rbp; pop rbp; ret
    let leaving = [0x48, 0x25, 0xfe, 0xff, 0xff, 0xff, 0x48, 0x83, 0xc4, 16, 0x48, 0x89, 0xec, 0x5d, 0xc3];
    assert_eq!(relaxed(&leaving, false).unwrap().code, [0x48, 0x83, 0xe0, 0xfe, 0xc9, 0xc3]);
}

#[test]
fn a_jump_keeps_its_target_and_stays_within_a_block_with_its_comparison() {
    for (before, within) in (0..32).flat_map(|before| (100..135).map(move |within| (before, within))) {
        let all = instructions(&relaxed(&counted_loop(before, within), true).unwrap().code);
        let at = all.iter().position(|it| it.op0_kind() == OpKind::NearBranch64).unwrap();
        assert_eq!((all[at - 1].mnemonic(), all[at].near_branch64()), (Mnemonic::Cmp, before as u64));
        assert_eq!(all[at - 1].ip() / 32, all[at].next_ip() / 32, "{before} {within}");
    }
}

#[test]
fn code_that_is_not_understood_is_refused() {
    let into_an_instruction = [0xeb, 1, 0x3d, NOP, NOP, NOP, NOP, 0xc3];
    assert_eq!(relaxed(&into_an_instruction, false), None);
    assert_eq!(relaxed(&[NOP, 0x0f], false), None);
}

/// `top: mov eax, [rdi]; lea rdx, [table]; jmp rdx`, a table, and so many times `cld; jmp top`.
fn interpreter(handlers: u8) -> CompiledFunction {
    let mut code = vec![0x8b, 0x07, 0x48, 0x8d, 0x15, 2, 0, 0, 0, 0xff, 0xe2];
    code.extend((0..handlers).flat_map(|index| u32::from(4 * handlers + 6 * index).to_le_bytes()));
    let spans = [0..2, 2..code.len() as u32];
    for _ in 0..handlers {
        let back = -(code.len() as i32 + 6);
        code.extend([0xfc, 0xe9].into_iter().chain(back.to_le_bytes()));
    }
    let sites = [CodeSite { code: 0, position: 7, trap: Some(Trap::MemoryOutOfBounds) }].into_iter().collect();
    let mut compiled = CompiledFunction { code, sites, ..CompiledFunction::default() };
    relax_branches(&mut compiled, &spans, Placement::default()).unwrap();
    compiled
}

#[test]
fn each_of_many_handlers_gets_a_dispatch_that_traps_and_finds_its_table_as_the_first_does() {
    assert_eq!(interpreter(3).sites.iter().count(), 1);
    let compiled = interpreter(10);
    assert_eq!(compiled.sites.iter().count(), 11);
    for CodeSite { code, position, .. } in compiled.sites.iter() {
        let mut decoder = Decoder::with_ip(64, &compiled.code[code as usize..], code.into(), DecoderOptions::NONE);
        let [load, table, jump] = [(); 3].map(|()| decoder.decode());
        assert_eq!((position, load.mnemonic(), table.ip_rel_memory_address()), (7, Mnemonic::Mov, 11));
        assert_eq!((jump.mnemonic(), jump.op0_kind()), (Mnemonic::Jmp, OpKind::Register));
    }
}
