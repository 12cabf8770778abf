;; What a module needs in order to give its counts to `script.js`. It imports nothing, and leaves the program's memory alone.
(module
  {counting}

  ;; The host has called an export. The start function has run already.
  (func (export "enter") (result i32)
    (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
    (i32.const 0))

  ;; The program has ended.
  (func (export "end") (param $ending i64)
    (global.set $ending (local.get $ending)))

  (export "stoker_ending" (func $ending_so_far))

  (func (export "stoker_slot") (param $slot i32) (result i64)
    (if (result i64) (i32.lt_u (local.get $slot) (i32.const {slots}))
      (then (call $add (local.get $slot) (i64.const 0)))
      (else (i64.const 0))))

  ;; The first slot from this one on that is not zero, or else -1.
  (func (export "stoker_next_slot") (param $slot i32) (result i32)
    (loop $slots
      (if (i32.ge_u (local.get $slot) (i32.const {slots}))
        (then (return (i32.const -1))))
      (if (i64.eqz (call $add (local.get $slot) (i64.const 0)))
        (then
          (local.set $slot (i32.add (local.get $slot) (i32.const 1)))
          (br $slots))))
    (local.get $slot)))
