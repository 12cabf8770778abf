//! The code of arithmetic, vector and atomic instructions, on each target. It is refreshed as that of `golden` is.

use stoker_abi::Settings;

use crate::golden::{check, check_plain};

#[test]
fn operands_are_computed_by_their_users() {
    let text = "
(func (param $a i32) (param $b i32) (param $c i32) (result i32)
  (i32.add (i32.shl (local.get $a) (i32.const 2)) (local.get $b))
  (i32.sub (i32.mul (local.get $b) (local.get $c)))
  (i32.xor (i32.rotl (local.get $c) (i32.const 7)))
  (i32.and (i32.xor (local.get $a) (i32.const -1)))
  (i32.or (i32.and (i32.shr_u (local.get $b) (i32.const 8)) (i32.const 0xff)))
  (i32.mul (i32.const 9)))";
    check_plain("fused_operands", text);
}

#[test]
fn a_branch_tests_a_bit_or_a_sign_by_itself() {
    let text = "
(func (param $a i32) (param $b i64) (param $x f64)
  (br_if 0 (i32.and (local.get $a) (i32.const 8)))
  (br_if 0 (i32.and (local.get $a) (i32.const 0xf0)))
  (br_if 0 (i64.lt_s (local.get $b) (i64.const 0)))
  (br_if 0 (i64.gt_s (i64.const -5) (local.get $b)))
  (br_if 0 (i32.eqz (f64.lt (local.get $x) (f64.const 0.5)))))";
    check_plain("fused_tests", text);
}

#[test]
fn truncations_trap_or_saturate() {
    let text = "
(func (param $x f64) (param $y f32) (result i32 i64 i64)
  (i32.trunc_f64_u (local.get $x)) (i64.trunc_f64_s (local.get $x)) (i64.trunc_sat_f32_s (local.get $y)))";
    check_plain("truncations", text);
}

#[test]
fn nans_can_be_made_canonical() {
    let text = "
(func (param $x f32) (param $v v128) (result f32 v128)
  (f32.neg (f32.sqrt (local.get $x))) (f64x2.relaxed_nmadd (local.get $v) (local.get $v) (local.get $v)))";
    check("canonical_nans", text, Settings { canonical_nans: true, ..Settings::default() }, &[]);
}

#[test]
fn regular_shuffles_need_no_table() {
    let text = "
(func (param $a v128) (param $b v128) (result v128)
  (i8x16.shuffle 19 20 21 22 23 24 25 26 27 28 29 30 31 0 1 2 (local.get $a) (local.get $b))
  (i8x16.shuffle 8 9 10 11 24 25 26 27 12 13 14 15 28 29 30 31 (local.get $b))
  (i8x16.shuffle 2 3 6 7 10 11 14 15 18 19 22 23 26 27 30 31 (local.get $b))
  (i8x16.shuffle 0 16 2 18 4 20 6 22 8 24 10 26 12 28 14 30 (local.get $b))
  (i8x16.shuffle 3 2 1 0 7 6 5 4 11 10 9 8 15 14 13 12 (local.get $b))
  (i8x16.shuffle 4 5 6 7 4 5 6 7 4 5 6 7 4 5 6 7 (local.get $b))
  (i8x16.shuffle 0 1 2 16 3 4 5 17 6 7 8 18 9 10 11 19 (local.get $a)))";
    check_plain("shuffles", text);
}

#[test]
fn vectors_are_loaded_combined_and_summed_up() {
    let text = "
(memory 1)
(func (param $at i32) (param $v v128) (result i32)
  (i16x8.shr_u (v128.load8x8_s offset=8 (local.get $at)) (local.get $at))
  (i32x4.dot_i16x8_s (v128.load16_splat (local.get $at)))
  (i32x4.lt_s (i32x4.splat (i32.const 100)))
  (i8x16.bitmask (v128.bitselect (local.get $v) (v128.const i64x2 0 0))))";
    check_plain("vectors", text);
}

#[test]
fn atomics_check_their_alignment() {
    let text = "
(memory 1 1 shared)
(func (param $at i32) (result i32)
  (i32.atomic.store8 (local.get $at) (i32.const 0))
  (atomic.fence)
  (i32.atomic.rmw.cmpxchg offset=4 (local.get $at)
    (i32.atomic.rmw8.and_u (local.get $at) (i32.atomic.load8_u (local.get $at))) (i32.const 1)))";
    check_plain("atomics", text);
}
