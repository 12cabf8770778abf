;; A throw that is caught ten frames up, 300,000 times.
(module
  (tag $found (param i32))
  (memory (export "memory") 1)

  (func $descend (param $frames i32) (param $value i32) (result i32)
    (if (i32.eq (local.get $frames) (i32.const 1)) (then (throw $found (local.get $value))))
    (i32.add (call $descend (i32.sub (local.get $frames) (i32.const 1)) (local.get $value)) (i32.const 1)))

  (func $run (export "run") (param $turns i32)
    (loop
      (block $caught (result i32)
        (try_table (catch $found $caught) (drop (call $descend (i32.const 10) (local.get $turns))))
        unreachable)
      (if (i32.ne (local.get $turns)) (then unreachable))
      (br_if 0 (local.tee $turns (i32.sub (local.get $turns) (i32.const 1))))))

  (func (export "_start") (call $run (i32.const 300000))))
