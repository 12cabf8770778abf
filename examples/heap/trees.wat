;; Short-lived trees: builds and walks 3,000 trees of 32,767 nodes.
(module
  (type $tree (struct (field $left (ref null $tree)) (field $right (ref null $tree))))
  (memory (export "memory") 1)

  (func $grow (param $depth i32) (result (ref $tree))
    (if (i32.eqz (local.get $depth)) (then (return (struct.new_default $tree))))
    (local.set $depth (i32.sub (local.get $depth) (i32.const 1)))
    (struct.new $tree (call $grow (local.get $depth)) (call $grow (local.get $depth))))

  (func $count (param $tree (ref null $tree)) (result i32)
    (if (ref.is_null (struct.get $tree $left (local.get $tree))) (then (return (i32.const 1))))
    (i32.add
      (i32.add (call $count (struct.get $tree $left (local.get $tree))) (i32.const 1))
      (call $count (struct.get $tree $right (local.get $tree)))))

  (func $run (export "run") (param $trees i32)
    (loop
      (if (i32.ne (call $count (call $grow (i32.const 14))) (i32.const 32767)) (then unreachable))
      (br_if 0 (local.tee $trees (i32.sub (local.get $trees) (i32.const 1))))))

  (func (export "_start") (call $run (i32.const 3000))))
