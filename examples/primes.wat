;; Counts the primes below a limit in two ways, and prints both answers.
;;
;;     stoker run examples/primes.wat
;;     stoker profile examples/primes.wat
;;
;; The profile shows what each way costs.
(module
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))

  (global $limit i32 (i32.const 3_000_000))

  ;; The first page is for printing: the arguments of fd_write at 0, digits just below 32, and text from there on.
  ;; The other pages are the sieve, with one byte for each number.
  (memory (export "memory") 47)
  (data (i32.const 32) "primes below ")
  (data (i32.const 64) ", by sieving:  ")
  (data (i32.const 96) ", by dividing: ")
  (data (i32.const 128) "\n")

  (func $main (export "_start")
    (call $report (i32.const 64) (call $count_by_sieving))
    (call $report (i32.const 96) (call $count_by_dividing)))

  ;; The sieve of Eratosthenes: a number that nothing has crossed out is prime.
  (func $count_by_sieving (result i32)
    (local $n i32) (local $count i32)
    (local.set $n (i32.const 2))
    (loop $next
      (if (i32.eqz (i32.load8_u offset=65536 (local.get $n)))
        (then
          (local.set $count (i32.add (local.get $count) (i32.const 1)))
          (call $cross_out_multiples (local.get $n))))
      (local.set $n (i32.add (local.get $n) (i32.const 1)))
      (br_if $next (i32.lt_u (local.get $n) (global.get $limit))))
    (local.get $count))

  (func $cross_out_multiples (param $prime i32)
    (local $multiple i32)
    (local.set $multiple (local.get $prime))
    (loop $next
      (i32.store8 offset=65536 (local.get $multiple) (i32.const 1))
      (local.set $multiple (i32.add (local.get $multiple) (local.get $prime)))
      (br_if $next (i32.lt_u (local.get $multiple) (global.get $limit)))))

  ;; Trial division: starts with 2 counted, and tests each odd number by itself.
  (func $count_by_dividing (result i32)
    (local $n i32) (local $count i32)
    (local.set $n (i32.const 3))
    (local.set $count (i32.const 1))
    (loop $next
      (local.set $count (i32.add (local.get $count) (call $is_odd_prime (local.get $n))))
      (local.set $n (i32.add (local.get $n) (i32.const 2)))
      (br_if $next (i32.lt_u (local.get $n) (global.get $limit))))
    (local.get $count))

  (func $is_odd_prime (param $n i32) (result i32)
    (local $divisor i32)
    (local.set $divisor (i32.const 1))
    (loop $next
      (local.set $divisor (i32.add (local.get $divisor) (i32.const 2)))
      (if (i32.gt_u (i32.mul (local.get $divisor) (local.get $divisor)) (local.get $n))
        (then (return (i32.const 1))))
      (br_if $next (i32.rem_u (local.get $n) (local.get $divisor))))
    (i32.const 0))

  ;; Prints one line. $method is the address of 15 bytes of text.
  (func $report (param $method i32) (param $count i32)
    (call $print (i32.const 32) (i32.const 13))
    (call $print_number (global.get $limit))
    (call $print (local.get $method) (i32.const 15))
    (call $print_number (local.get $count))
    (call $print (i32.const 128) (i32.const 1)))

  (func $print_number (param $n i32)
    (local $start i32)
    (local.set $start (i32.const 32))
    (loop $next_digit
      (local.set $start (i32.sub (local.get $start) (i32.const 1)))
      (i32.store8 (local.get $start) (i32.add (i32.const 48) (i32.rem_u (local.get $n) (i32.const 10))))
      (br_if $next_digit (local.tee $n (i32.div_u (local.get $n) (i32.const 10)))))
    (call $print (local.get $start) (i32.sub (i32.const 32) (local.get $start))))

  ;; Writes to standard output, which is descriptor 1.
  (func $print (param $start i32) (param $length i32)
    (i32.store (i32.const 0) (local.get $start))
    (i32.store (i32.const 4) (local.get $length))
    (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))
