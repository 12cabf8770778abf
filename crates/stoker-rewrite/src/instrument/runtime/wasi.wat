;; What a module needs in order to write its own counts, through WASI.
(module
  (import "wasi_snapshot_preview1" "fd_prestat_get" (func $fd_prestat_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open" (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $fd_close (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_unlink_file" (func $path_unlink_file (param i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_filestat_get" (func $path_filestat_get (param i32 i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $proc_exit (param i32)))
  ;; The memory that WASI sees. Its first bytes are borrowed for each use of the file: an iovec at 0, a result at 8,
  ;; and text from 16.
  (import "program" "memory" (memory $program 0))

  {counting}

  (global $has_begun (mut i32) (i32.const 0))
  (global $folder (mut i32) (i32.const 0))
  (global $file (mut i32) (i32.const 0))
  ;; The first of WASI's errors in opening or writing $file, or 0.
  (global $error (mut i32) (i32.const 0))
  (global $cursor (mut i32) (i32.const 0))
  (global $checksum (mut i64) (i64.const 0))

  ;; The host has called an export. Says whether this is its first call. That removes an earlier run's file, since a trap
  ;; would leave no chance to.
  (func (export "enter") (result i32)
    (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
    (if (global.get $has_begun)
      (then (return (i32.const 0))))
    (global.set $has_begun (i32.const 1))
    (if (call $with_memory (i32.const 0))
      (then (call $proc_exit (i32.const 1))))
    (i32.const 1))

  ;; The program has ended.
  (func (export "end") (param $ending i64)
    (global.set $ending (local.get $ending))
    (if (call $with_memory (i32.const 1))
      (then (call $proc_exit (i32.const 1)))))

  ;; A host that carries on can catch a trap, and not an exit.
  (func (export "stoker_save") (local $ending i64)
    (global.set $has_begun (i32.const 1))
    (local.set $ending (global.get $ending))
    (global.set $ending (call $ending_so_far))
    (call $with_memory (i32.const 1))
    (global.set $ending (local.get $ending))
    (if (then (unreachable))))

  ;; Saves the counts, or else removes the file. Says whether that failed.
  (func $with_memory (param $saves i32) (result i32) {borrowed_locals}
    (if (i32.eqz (memory.size $program))
      (then
        ;; The program would see its memory grow, so that must wait for the end.
        (if (i32.eqz (local.get $saves))
          (then (return (i32.const 0))))
        (drop (memory.grow $program (i32.const 1)))))
    {borrow}
    (if (result i32) (local.get $saves) (then (call $save)) (else (call $remove)))
    {give_back})

  (func $remove (result i32)
    (if (call $create)
      (then
        (drop (call $fd_close (global.get $file)))
        (drop (call $unlink))))
    (if (i32.ne (global.get $error) (i32.const 20 (; exists ;)))
      (then (return (i32.const 0))))
    (call $complain)
    (i32.const 1))

  ;; Counts that the file does not take go to standard error. That is no failure if no folder allowed a file.
  (func $save (result i32) (local $error i32)
    (if (call $create)
      (then
        (call $write)
        (call $note (call $fd_close (global.get $file)))
        (if (i32.eqz (global.get $error))
          (then (return (i32.const 0))))
        (drop (call $unlink))))
    (if (local.tee $error (global.get $error))
      (then (call $complain)))
    (call $use_standard_error)
    (call $write)
    (i32.ne (i32.or (local.get $error) (global.get $error)) (i32.const 0)))

  ;; Makes a new file in the first preopened folder that allows one, and says whether it did. What had its name is removed
  ;; first, so nothing is written through a link. If that stays, it would pass for this run's, and the search ends.
  (func $create (result i32) (local $error i32)
    (global.set $error (i32.const 0))
    (global.set $folder (i32.const 3))
    (loop $folders
      (if (i32.eqz (call $fd_prestat_get (global.get $folder) (i32.const 0)))
        (then
          (local.set $error (call $unlink))
          (call $path_filestat_get (global.get $folder) (i32.const 0) (i32.const 16) (i32.const {name_length}) (i32.const 2048))
          (i32.eqz)
          (i32.and (i32.ne (local.get $error) (i32.const 0)) (i32.ne (local.get $error) (i32.const 44 (; no entry ;))))
          (if (i32.and)
            (then (global.set $error (i32.const 20 (; exists ;))) (return (i32.const 0))))
          (call $path_open (global.get $folder) (i32.const 0) (i32.const 16) (i32.const {name_length})
            (i32.const 9 (; create, truncate ;)) (i64.const 64 (; write ;)) (i64.const 0) (i32.const 0) (i32.const 8))
          (if (i32.eqz (local.tee $error))
            (then
              (global.set $file (i32.load $program (i32.const 8)))
              (global.set $error (i32.const 0))
              (return (i32.const 1))))
          (if (i32.eqz (call $is_refusal (local.get $error)))
            (then (call $note (local.get $error))))
          (global.set $folder (i32.add (global.get $folder) (i32.const 1)))
          (br $folders))))
    (i32.const 0))

  ;; Whether an error says only that a folder is not for writing.
  (func $is_refusal (param $error i32) (result i32)
    (i32.or
      (i32.or (i32.eq (local.get $error) (i32.const 2 (; access ;))) (i32.eq (local.get $error) (i32.const 63 (; permission ;))))
      (i32.or (i32.eq (local.get $error) (i32.const 69 (; read-only ;))) (i32.eq (local.get $error) (i32.const 76 (; not capable ;))))))

  ;; Gives WASI's error, and leaves the name at 16.
  (func $unlink (result i32)
    (global.set $cursor (i32.const 16))
    (call $put_name)
    (global.set $cursor (i32.const 16))
    (call $path_unlink_file (global.get $folder) (i32.const 16) (i32.const {name_length})))

  (func $put_name {put_name})

  (func $note (param $error i32)
    (if (i32.eqz (global.get $error))
      (then (global.set $error (local.get $error)))))

  ;; The program may have left a line unfinished.
  (func $use_standard_error
    (global.set $file (i32.const 2))
    (global.set $error (i32.const 0))
    (global.set $cursor (i32.const 16))
    (call $put (i32.const 10 (; newline ;))))

  (func $complain (local $error i32)
    (local.set $error (global.get $error))
    (call $use_standard_error)
    {put_complaint}
    (call $put (i32.const 10 (; newline ;)))
    (call $flush))

  (func $write (local $slot i32) (local $value i64)
    (global.set $checksum (i64.const {checksum_basis}))
    {put_header}
    (call $put_number (global.get $ending))
    (loop $slots
      (local.set $value (call $add (local.get $slot) (i64.const 0)))
      (if (i64.ne (local.get $value) (i64.const 0))
        (then
          (call $put_number (i64.extend_i32_u (local.get $slot)))
          (call $put_number (local.get $value))))
      (br_if $slots (i32.lt_u (local.tee $slot (i32.add (local.get $slot) (i32.const 1))) (i32.const {slots}))))
    (call $put_number (global.get $checksum))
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
    (i64.xor (global.get $checksum) (i64.extend_i32_u (local.get $byte)))
    (global.set $checksum (i64.mul (i64.const {checksum_prime})))
    (i32.store8 $program (global.get $cursor) (local.get $byte))
    (global.set $cursor (i32.add (global.get $cursor) (i32.const 1)))
    (if (i32.eq (global.get $cursor) (i32.const {borrowed}))
      (then (call $flush))))

  ;; A pipe that is full is tried again. After any other error, nothing more is written.
  (func $flush (local $from i32) (local $error i32) (local $written i32)
    (local.set $from (i32.const 16))
    (loop $more
      (if (i32.and (i32.eqz (global.get $error)) (i32.lt_u (local.get $from) (global.get $cursor)))
        (then
          (i32.store $program (i32.const 0) (local.get $from))
          (i32.store $program (i32.const 4) (i32.sub (global.get $cursor) (local.get $from)))
          (local.set $error (call $fd_write (global.get $file) (i32.const 0) (i32.const 1) (i32.const 8)))
          (br_if $more (i32.eq (local.get $error) (i32.const 6 (; again ;))))
          (call $note (local.get $error))
          (if (i32.eqz (local.tee $written (i32.load $program (i32.const 8))))
            (then (call $note (i32.const 29 (; input or output ;)))))
          (local.set $from (i32.add (local.get $from) (local.get $written)))
          (br $more))))
    (global.set $cursor (i32.const 16))))
