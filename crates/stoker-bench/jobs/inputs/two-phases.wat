;; An indirect call in a hot loop, whose target changes for good after a tenth of the run. It traps on a wrong result.
(module
  (type $op (func (param i32 i32) (result i32)))
  (table 2 funcref)
  (elem (i32.const 0) $add $mix)
  (memory (export "memory") 1)
  (func $add (type $op) (i32.add (local.get 0) (local.get 1)))
  (func $mix (type $op) (i32.xor (i32.rotl (local.get 0) (i32.const 1)) (local.get 1)))
  (func $batch (param $x i32) (param $target i32) (result i32) (local $i i32)
    (loop
      (local.set $x (call_indirect (type $op) (local.get $x) (local.get $i) (local.get $target)))
      (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 9999))))
    (local.get $x))
  (func (export "_start") (local $x i32) (local $i i32)
    (loop
      (local.set $x (call $batch (i32.add (local.get $x) (local.get $i)) (i32.ge_u (local.get $i) (i32.const 3000))))
      (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 30000))))
    (if (i32.ne (local.get $x) (i32.const -1294688527)) (then unreachable))))
