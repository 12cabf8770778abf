;; Chooses between floats in three ways: at random, for a maximum, and nearly always alike. It traps on a wrong result.
(module
  (memory (export "memory") 1)
  (func (export "_start") (local $seed i32) (local $i i32) (local $x f64) (local $y f64) (local $phase f64) (local $sum f64)
    (loop
      (local.set $y (local.get $x))
      (local.set $seed (i32.add (i32.mul (local.get $seed) (i32.const 1664525)) (i32.const 1013904223)))
      (local.set $x (f64.convert_i32_s (i32.shr_s (local.get $seed) (i32.const 20))))
      (local.set $phase (f64.add (local.get $phase) (f64.const 1)))
      (local.set $phase
        (select (f64.sub (local.get $phase) (f64.const 440)) (local.get $phase) (f64.ge (local.get $phase) (f64.const 440))))
      (select (local.get $x) (f64.mul (local.get $x) (f64.const 0.125)) (f64.gt (local.get $x) (f64.const 0)))
      (f64.add (select (local.get $x) (local.get $y) (f64.gt (local.get $x) (local.get $y))))
      (local.set $sum (f64.add (f64.add (local.get $phase)) (local.get $sum)))
      (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 100000000))))
    (if (f64.ne (local.get $sum) (f64.const 134942019004.25)) (then unreachable))))
