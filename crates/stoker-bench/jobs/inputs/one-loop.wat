;; A single call that never leaves its loop, so only on-stack replacement can speed it up. It traps on a wrong result.
(module
  (memory (export "memory") 1)
  (func (export "_start") (local $hash i64) (local $i i64)
    (loop
      (local.set $hash (i64.mul (i64.xor (local.get $hash) (local.get $i)) (i64.const 0x100000001b3)))
      (local.set $hash (i64.add (local.get $hash) (i64.shr_u (local.get $hash) (i64.const 29))))
      (br_if 0 (i64.ne (local.tee $i (i64.add (local.get $i) (i64.const 1))) (i64.const 400000000))))
    (if (i64.ne (local.get $hash) (i64.const 1400398960895648682)) (then unreachable))))
