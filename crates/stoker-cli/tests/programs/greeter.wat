;; A component in the shapes that toolchains make: an allocator in a module of its own, a shim with its fix-up, and a
;; nested component that strings are passed to and from.
(component
  (core module $libc
    (memory (export "memory") 1)
    (global $next (mut i32) (i32.const 1024))
    (func $malloc (export "malloc") (param $size i32) (result i32)
      (global.get $next)
      (global.set $next (i32.and (i32.add (i32.add (global.get $next) (local.get $size)) (i32.const 8)) (i32.const -8))))
    (func $cabi_realloc (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (call $malloc (local.get 3))))
  (core module $unused (func $idle (export "idle")))

  (component $voice
    (core instance $libc (instantiate $libc))
    (core module $main
      (import "libc" "memory" (memory 1))
      (import "libc" "malloc" (func $malloc (param i32) (result i32)))
      ;; It traps if the text is empty.
      (func $shout (export "shout") (param $text i32) (param $length i32) (result i32) (local $loud i32) (local $at i32)
        (drop (i32.div_u (i32.const 1) (local.get $length)))
        (local.set $loud (call $malloc (local.get $length)))
        (loop $each
          (i32.store8 (i32.add (local.get $loud) (local.get $at))
            (call $upper (i32.load8_u (i32.add (local.get $text) (local.get $at)))))
          (br_if $each (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $length))))
        (i32.store (i32.const 8) (local.get $loud))
        (i32.store (i32.const 12) (local.get $length))
        (i32.const 8))
      (func $upper (param i32) (result i32) (i32.and (local.get 0) (i32.const 0x5f))))
    (core instance $main (instantiate $main (with "libc" (instance $libc))))
    (func (export "shout") (param "text" string) (result string)
      (canon lift (core func $main "shout") (memory (core memory $libc "memory")) (realloc (core func $libc "cabi_realloc")))))
  (instance $voice (instantiate $voice))

  (core module $main
    (import "libc" "memory" (memory 1))
    (import "voice" "shout" (func $shout (param i32 i32 i32)))
    (func $greet (export "greet") (param $name i32) (param $length i32) (result i32)
      (call $shout (local.get $name) (local.get $length) (i32.const 8))
      (i32.const 8))
    (func $add (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))
    (func $spin (export "spin") (loop $again (br $again)))
    (func $grow (export "grow") (result i32) (memory.grow (i32.const 32)))
    (func $run (export "run") (result i32) (local $turn i32)
      (loop $again
        (drop (call $greet (i32.const 16) (i32.const 3)))
        (br_if $again (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 200))))
      (i32.const 0))
    (data (i32.const 16) "you"))
  (core module $wit-component-shim
    (table (export "$imports") 1 1 funcref)
    (func (export "0") (param i32 i32 i32)
      (call_indirect (param i32 i32 i32) (local.get 0) (local.get 1) (local.get 2) (i32.const 0))))
  (core module $wit-component-fixup
    (import "" "0" (func $first (param i32 i32 i32)))
    (import "" "$imports" (table 1 1 funcref))
    (elem (i32.const 0) func $first))

  (core instance $libc (instantiate $libc))
  (core instance $shim (instantiate $wit-component-shim))
  (core instance $main (instantiate $main
    (with "libc" (instance $libc))
    (with "voice" (instance (export "shout" (func $shim "0"))))))
  (alias core export $libc "memory" (core memory $memory))
  (alias core export $libc "cabi_realloc" (core func $realloc))
  (core func $shout (canon lower (func $voice "shout") (memory $memory) (realloc $realloc)))
  (core instance (instantiate $wit-component-fixup
    (with "" (instance (export "0" (func $shout)) (export "$imports" (table $shim "$imports"))))))

  (func (export "greet") (param "name" string) (result string)
    (canon lift (core func $main "greet") (memory $memory) (realloc $realloc)))
  (func (export "spin") (canon lift (core func $main "spin")))
  (func (export "grow") (result s32) (canon lift (core func $main "grow")))
  (func $add (param "a" s32) (param "b" s32) (result s32) (canon lift (core func $main "add")))
  (instance $maths (export "add" (func $add)))
  (export "demo:greeter/maths@1.0.0" (instance $maths))
  (func $run (result (result)) (canon lift (core func $main "run")))
  (instance $command (export "run" (func $run)))
  (export "wasi:cli/run@0.2.3" (instance $command)))
