;; A large live heap: keeps 40,000 lists of 100 links, and replaces one at random ten times as often as there are lists.
(module
  (type $link (struct (field $value i64) (field $next (ref null $link))))
  (type $lists (array (mut (ref null $link))))
  (memory (export "memory") 1)

  (func $list (result (ref null $link)) (local $head (ref null $link)) (local $n i64)
    (loop
      (local.set $head (struct.new $link (local.tee $n (i64.add (local.get $n) (i64.const 1))) (local.get $head)))
      (br_if 0 (i64.lt_u (local.get $n) (i64.const 100))))
    (local.get $head))

  (func $sum (param $link (ref null $link)) (result i64) (local $sum i64)
    (block (loop
      (local.set $sum (i64.add (struct.get $link $value (br_on_null 1 (local.get $link))) (local.get $sum)))
      (local.set $link (struct.get $link $next (local.get $link)))
      (br 0)))
    (local.get $sum))

  (func $run (export "run") (param $len i32) (local $lists (ref $lists)) (local $i i32) (local $random i32)
    (local.set $lists (array.new_default $lists (local.get $len)))
    (loop
      (array.set $lists (local.get $lists) (local.get $i) (call $list))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $len))))
    (local.set $i (i32.mul (local.get $len) (i32.const 10)))
    (loop
      (local.set $random (i32.add (i32.mul (local.get $random) (i32.const 1664525)) (i32.const 1013904223)))
      (array.set $lists (local.get $lists)
        (i32.rem_u (i32.shr_u (local.get $random) (i32.const 8)) (local.get $len)) (call $list))
      (br_if 0 (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))
    (loop
      (if (i64.ne (call $sum (array.get $lists (local.get $lists) (local.get $i))) (i64.const 5050)) (then unreachable))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $len)))))

  (func (export "_start") (call $run (i32.const 40000))))
