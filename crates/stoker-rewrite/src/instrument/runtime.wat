;; What an instrumented module needs besides its probes. `runtime.rs` fills in the parts in braces.
(module
  (import "wasi_snapshot_preview1" "fd_prestat_get" (func $fd_prestat_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open" (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $fd_close (param i32) (result i32)))
  ;; The memory that WASI sees. Its first bytes are borrowed while the counts are saved: an iovec at 0, a result at 8,
  ;; and text from 16.
  (import "program" "memory" (memory $program 0))

  ;; The slots, and (func $add (param $slot i32) (param $amount i64) (result i64)), which gives the slot's new value.
  {storage}

  ;; The offset of an indirect call whose callee has not yet recorded it, or 0.
  (global $site (export "site") (mut i32) (i32.const 0))
  (global $pairs (mut i32) (i32.const 0))
  (global $file (mut i32) (i32.const 0))
  (global $cursor (mut i32) (i32.const 0))

  (func (export "count_arm") (param $arm i32) (param $first i32) (param $default i32) (result i32)
    (select (local.get $arm) (local.get $default) (i32.lt_u (local.get $arm) (local.get $default)))
    (drop (call $add (i32.add (local.get $first)) (i64.const 1)))
    (local.get $arm))

  ;; Counts a call from $site, by linear probing. The table is never allowed to fill, so a search ends.
  (func (export "record_target") (param $function i32) (local $key i64) (local $found i64) (local $pair i32) (local $slot i32)
    (local.set $key
      (i64.or (i64.shl (i64.extend_i32_u (global.get $site)) (i64.const 32)) (i64.extend_i32_u (local.get $function))))
    (global.set $site (i32.const 0))
    (local.set $pair (i32.wrap_i64 (i64.shr_u (i64.mul (local.get $key) (i64.const 0x9e3779b97f4a7c15)) (i64.const 40))))
    (loop $search
      (local.set $slot
        (i32.add (i32.const {first_pair}) (i32.shl (i32.and (local.get $pair) (i32.const {pair_mask})) (i32.const 1))))
      (local.set $found (call $add (local.get $slot) (i64.const 0)))
      (if (i64.ne (local.get $found) (local.get $key))
        (then
          (local.set $pair (i32.add (local.get $pair) (i32.const 1)))
          (br_if $search (i64.ne (local.get $found) (i64.const 0)))
          (if (i32.eq (global.get $pairs) (i32.const {max_pairs}))
            (then (drop (call $add (i32.const 0) (i64.const 1))) (return)))
          (global.set $pairs (i32.add (global.get $pairs) (i32.const 1)))
          (drop (call $add (local.get $slot) (local.get $key))))))
    (drop (call $add (i32.add (local.get $slot) (i32.const 1)) (i64.const 1))))

  (func $save (export "save") (param $ending i64) {borrowed_locals}
    (if (i32.eqz (memory.size $program))
      (then (drop (memory.grow $program (i32.const 1)))))
    {borrow}
    (call $open)
    (call $write (local.get $ending))
    (if (i32.ne (global.get $file) (i32.const 2))
      (then (drop (call $fd_close (global.get $file)))))
    {give_back})

  (func (export "save_for_host")
    (call $save (i64.const {unknown_ending})))

  ;; Creates the file in the first preopened folder that allows it. Failing that, starts a line on standard error.
  (func $open (local $folder i32)
    (global.set $cursor (i32.const 16))
    {put_name}
    (global.set $cursor (i32.const 16))
    (local.set $folder (i32.const 3))
    (loop $folders
      (if (i32.eqz (call $fd_prestat_get (local.get $folder) (i32.const 0)))
        (then
          (call $path_open (local.get $folder) (i32.const 0) (i32.const 16) (i32.const {name_length})
            (i32.const 9 (; create, truncate ;)) (i64.const 64 (; write ;)) (i64.const 0) (i32.const 0) (i32.const 8))
          (if (i32.eqz)
            (then (global.set $file (i32.load $program (i32.const 8))) (return)))
          (local.set $folder (i32.add (local.get $folder) (i32.const 1)))
          (br $folders))))
    (global.set $file (i32.const 2))
    (call $put (i32.const 10 (; newline ;))))

  (func $write (param $ending i64) (local $slot i32) (local $value i64)
    {put_header}
    (call $put_number (local.get $ending))
    (loop $slots
      (local.set $value (call $add (local.get $slot) (i64.const 0)))
      (if (i64.ne (local.get $value) (i64.const 0))
        (then
          (call $put_number (i64.extend_i32_u (local.get $slot)))
          (call $put_number (local.get $value))))
      (br_if $slots (i32.lt_u (local.tee $slot (i32.add (local.get $slot) (i32.const 1))) (i32.const {slots}))))
    {put_trailer}
    (call $flush))

  ;; A space, and a number in hexadecimal.
  (func $put_number (param $number i64) (local $shift i64) (local $digit i32)
    (call $put (i32.const 32))
    (local.set $shift (i64.and (i64.sub (i64.const 63) (i64.clz (i64.or (local.get $number) (i64.const 1)))) (i64.const 60)))
    (loop $digits
      (local.set $digit (i32.and (i32.wrap_i64 (i64.shr_u (local.get $number) (local.get $shift))) (i32.const 15)))
      (select (i32.const 48 (; '0' ;)) (i32.const 87 (; 'a' - 10 ;)) (i32.lt_u (local.get $digit) (i32.const 10)))
      (call $put (i32.add (local.get $digit)))
      (br_if $digits (i64.ge_s (local.tee $shift (i64.sub (local.get $shift) (i64.const 4))) (i64.const 0)))))

  (func $put (param $byte i32)
    (i32.store8 $program (global.get $cursor) (local.get $byte))
    (global.set $cursor (i32.add (global.get $cursor) (i32.const 1)))
    (if (i32.eq (global.get $cursor) (i32.const {borrowed}))
      (then (call $flush))))

  ;; A pipe that is full is tried again. Any other error loses the text, which a reader sees by the missing trailer.
  (func $flush (local $from i32) (local $error i32)
    (local.set $from (i32.const 16))
    (loop $more
      (i32.store $program (i32.const 0) (local.get $from))
      (i32.store $program (i32.const 4) (i32.sub (global.get $cursor) (local.get $from)))
      (local.set $error (call $fd_write (global.get $file) (i32.const 0) (i32.const 1) (i32.const 8)))
      (br_if $more (i32.eq (local.get $error) (i32.const 6 (; again ;))))
      (if (local.get $error)
        (then (global.set $file (i32.const -1)))
        (else
          (local.set $from (i32.add (local.get $from) (i32.load $program (i32.const 8))))
          (br_if $more (i32.lt_u (local.get $from) (global.get $cursor))))))
    (global.set $cursor (i32.const 16))))
