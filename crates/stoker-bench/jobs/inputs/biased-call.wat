;; An indirect call in a hot loop, which has the same target 31 times in 32. It traps on a wrong result.
(module
  (type $op (func (param i32 i32) (result i32)))
  (table 2 funcref)
  (elem (i32.const 0) $usual $rare)
  (memory (export "memory") 1)
  (func $usual (type $op) (i32.add (local.get 0) (i32.shr_u (local.get 1) (i32.const 3))))
  (func $rare (type $op) (i32.rotr (local.get 0) (i32.const 7)))
  (func (export "_start") (local $x i32) (local $i i32)
    (loop
      (local.set $x
        (call_indirect (type $op) (local.get $x) (local.get $i) (i32.eqz (i32.and (local.get $i) (i32.const 31)))))
      (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 300000000))))
    (if (i32.ne (local.get $x) (i32.const 1597699103)) (then unreachable))))
