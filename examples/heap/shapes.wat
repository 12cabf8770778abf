;; Virtual calls with casts: sums the areas of 999 shapes of three classes, 100,000 times.
(module
  (rec
    (type $area (func (param (ref $shape)) (result i32)))
    (type $class (struct (field $area (ref $area))))
    (type $shape (sub (struct (field $class (ref $class))))))
  (type $square (sub $shape (struct (field (ref $class)) (field $side i32))))
  (type $oblong (sub final $square (struct (field (ref $class)) (field i32) (field $other i32))))
  (type $point (sub final $shape (struct (field (ref $class)))))
  (type $shapes (array (mut (ref $shape))))
  (memory (export "memory") 1)

  (func $square (type $area) (local $side i32)
    (i32.mul (local.tee $side (struct.get $square $side (ref.cast (ref $square) (local.get 0)))) (local.get $side)))
  (func $oblong (type $area) (local $this (ref $oblong))
    (local.set $this (ref.cast (ref $oblong) (local.get 0)))
    (i32.mul (struct.get $oblong 1 (local.get $this)) (struct.get $oblong $other (local.get $this))))
  (func $point (type $area) (ref.test (ref $point) (local.get 0)))

  (global $squares (ref $class) (struct.new $class (ref.func $square)))
  (global $oblongs (ref $class) (struct.new $class (ref.func $oblong)))
  (global $points (ref $class) (struct.new $class (ref.func $point)))

  (func $total (param $shapes (ref $shapes)) (result i32) (local $i i32) (local $sum i32) (local $shape (ref $shape))
    (loop
      (local.set $shape (array.get $shapes (local.get $shapes) (local.get $i)))
      (call_ref $area (local.get $shape) (struct.get $class $area (struct.get $shape $class (local.get $shape))))
      (local.set $sum (i32.add (local.get $sum)))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (array.len (local.get $shapes)))))
    (local.get $sum))

  (func $run (export "run") (param $turns i32) (local $shapes (ref $shapes)) (local $i i32)
    (local.set $shapes (array.new $shapes (struct.new $point (global.get $points)) (i32.const 999)))
    (loop
      (array.set $shapes (local.get $shapes) (local.get $i) (struct.new $square (global.get $squares) (i32.const 3)))
      (array.set $shapes (local.get $shapes) (i32.add (local.get $i) (i32.const 1))
        (struct.new $oblong (global.get $oblongs) (i32.const 2) (i32.const 5)))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 3))) (i32.const 999))))
    (loop
      (if (i32.ne (call $total (local.get $shapes)) (i32.const 6660)) (then unreachable))
      (br_if 0 (local.tee $turns (i32.sub (local.get $turns) (i32.const 1))))))

  (func (export "_start") (call $run (i32.const 100000))))
