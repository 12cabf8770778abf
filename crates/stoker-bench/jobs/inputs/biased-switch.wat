;; A loop around a switch that takes one arm 12 times in 16. It traps on a wrong result.
(module
  (memory (export "memory") 1)
  (data (i32.const 0) "\00\00\00\01\00\00\04\00\00\02\00\00\00\00\00\03")
  (func (export "_start") (local $x i32) (local $i i32)
    (loop $next
      (block $done
        (block $negate
          (block $flip
            (block $rotate
              (block $add
                (br_table $add $rotate $flip $negate $done (i32.load8_u (i32.and (local.get $i) (i32.const 15)))))
              (local.set $x (i32.add (local.get $x) (local.get $i)))
              (br $done))
            (local.set $x (i32.rotl (local.get $x) (i32.const 5)))
            (br $done))
          (local.set $x (i32.xor (local.get $x) (local.get $i)))
          (br $done))
        (local.set $x (i32.sub (i32.const 0) (local.get $x))))
      (br_if $next (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 200000000))))
    (if (i32.ne (local.get $x) (i32.const 1748283110)) (then unreachable))))
