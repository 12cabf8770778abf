;; A handler that does what the first letter of the path says. `guest.rs` makes a component of it.
(module
  (import "wasi:cli/stdout@0.2.12" "get-stdout" (func $stdout (result i32)))
  (import "wasi:clocks/monotonic-clock@0.2.12" "subscribe-duration" (func $timer (param i64) (result i32)))
  (import "wasi:io/poll@0.2.12" "[method]pollable.block" (func $block (param i32)))
  (import "wasi:io/streams@0.2.12" "[method]output-stream.blocking-write-and-flush" (func $write (param i32 i32 i32 i32)))
  (import "wasi:io/streams@0.2.12" "[method]output-stream.blocking-splice" (func $splice (param i32 i32 i64 i32)))
  (import "wasi:io/streams@0.2.12" "[resource-drop]input-stream" (func $drop_input (param i32)))
  (import "wasi:io/streams@0.2.12" "[resource-drop]output-stream" (func $drop_output (param i32)))
  (import "wasi:http/types@0.2.12" "[constructor]fields" (func $fields (result i32)))
  (import "wasi:http/types@0.2.12" "[method]fields.append" (func $append (param i32 i32 i32 i32 i32 i32)))
  (import "wasi:http/types@0.2.12" "[method]fields.clone" (func $clone (param i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]incoming-request.path-with-query" (func $path (param i32 i32)))
  (import "wasi:http/types@0.2.12" "[method]incoming-request.headers" (func $headers (param i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]incoming-request.consume" (func $consume_request (param i32 i32)))
  (import "wasi:http/types@0.2.12" "[method]incoming-response.consume" (func $consume_response (param i32 i32)))
  (import "wasi:http/types@0.2.12" "[method]incoming-response.status" (func $status (param i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]incoming-body.stream" (func $input (param i32 i32)))
  (import "wasi:http/types@0.2.12" "[static]incoming-body.finish" (func $future_trailers (param i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]future-trailers.subscribe" (func $await_trailers (param i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]future-trailers.get" (func $get_trailers (param i32 i32)))
  (import "wasi:http/types@0.2.12" "[constructor]outgoing-response" (func $response (param i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]outgoing-response.set-status-code" (func $set_status (param i32 i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]outgoing-response.body" (func $response_body (param i32 i32)))
  (import "wasi:http/types@0.2.12" "[static]response-outparam.set" (func $set (param i32 i32 i32 i32 i64 i32 i32 i32 i32)))
  (import "wasi:http/types@0.2.12" "[method]outgoing-body.write" (func $output (param i32 i32)))
  (import "wasi:http/types@0.2.12" "[static]outgoing-body.finish" (func $finish (param i32 i32 i32 i32)))
  (import "wasi:http/types@0.2.12" "[constructor]outgoing-request" (func $request (param i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]outgoing-request.set-method" (func $set_method (param i32 i32 i32 i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]outgoing-request.set-scheme" (func $set_scheme (param i32 i32 i32 i32 i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]outgoing-request.set-authority" (func $set_authority (param i32 i32 i32 i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]outgoing-request.set-path-with-query" (func $set_path (param i32 i32 i32 i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]outgoing-request.body" (func $request_body (param i32 i32)))
  (import "wasi:http/types@0.2.12" "[constructor]request-options" (func $options (result i32)))
  (import "wasi:http/types@0.2.12" "[method]request-options.set-first-byte-timeout" (func $set_timeout (param i32 i32 i64) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]future-incoming-response.subscribe" (func $await_response (param i32) (result i32)))
  (import "wasi:http/types@0.2.12" "[method]future-incoming-response.get" (func $get_response (param i32 i32)))
  (import "wasi:http/outgoing-handler@0.2.12" "handle" (func $send (param i32 i32 i32 i32)))

  ;; Results go to address 0.
  (memory (export "memory") 2)
  (data (i32.const 100) "visit 0\n")
  (data (i32.const 110) "content-length10")
  (data (i32.const 130) "/echo")
  (data (i32.const 140) "one\n\1b[2Jtwo\tthree")
  (global $next (mut i32) (i32.const 8192))
  (global $incoming (mut i32) (i32.const 0))
  (global $outparam (mut i32) (i32.const 0))

  (func $malloc (param $size i32) (result i32)
    (global.get $next)
    (global.set $next (i32.and (i32.add (i32.add (global.get $next) (local.get $size)) (i32.const 7)) (i32.const -8))))
  (func $cabi_realloc (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (call $malloc (local.get 3)))

  ;; The handle in a result that must be one.
  (func $unwrap (result i32)
    (if (i32.load8_u (i32.const 0)) (then unreachable))
    (i32.load (i32.const 4)))

  (func $respond (param $response i32)
    (call $set (global.get $outparam) (i32.const 0) (local.get $response)
      (i32.const 0) (i64.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))

  ;; Sends a head, and returns the body.
  (func $begin (param $headers i32) (result i32) (local $response i32)
    (call $response_body (local.tee $response (call $response (local.get $headers))) (i32.const 0))
    (call $unwrap)
    (call $respond (local.get $response)))

  (func $open (param $body i32) (result i32) (call $output (local.get $body) (i32.const 0)) (call $unwrap))
  (func $incoming_body (result i32) (call $consume_request (global.get $incoming) (i32.const 0)) (call $unwrap))

  (func $hello (param $headers i32) (local $body i32) (local $stream i32)
    (i32.store8 (i32.const 106) (i32.add (i32.load8_u (i32.const 106)) (i32.const 1)))
    (local.set $stream (call $open (local.tee $body (call $begin (local.get $headers)))))
    (call $write (local.get $stream) (i32.const 100) (i32.const 8) (i32.const 0))
    (call $drop_output (local.get $stream))
    (call $finish (local.get $body) (i32.const 0) (i32.const 0) (i32.const 0)))

  ;; Copies a body, and returns the future of its trailers.
  (func $copy (param $from i32) (param $to i32) (result i32) (local $input i32) (local $output i32)
    (call $input (local.get $from) (i32.const 0))
    (local.set $input (call $unwrap))
    (local.set $output (call $open (local.get $to)))
    (loop $more
      (call $splice (local.get $output) (local.get $input) (i64.const 65536) (i32.const 0))
      (br_if $more (i32.eqz (i32.load8_u (i32.const 0)))))
    (call $drop_input (local.get $input))
    (call $drop_output (local.get $output))
    (call $future_trailers (local.get $from)))

  (func $forward (param $from i32) (param $to i32) (local $future i32)
    (call $block (call $await_trailers (local.tee $future (call $copy (local.get $from) (local.get $to)))))
    (call $get_trailers (local.get $future) (i32.const 0))
    (if (i32.load8_u (i32.const 16)) (then unreachable))
    (call $finish (local.get $to) (i32.load8_u (i32.const 24)) (i32.load (i32.const 28)) (i32.const 0)))

  ;; The status is 600 and the number of the error's case.
  (func $report (param $error i32) (local $response i32)
    (local.set $response (call $response (call $fields)))
    (drop (call $set_status (local.get $response) (i32.add (i32.const 600) (i32.load8_u (local.get $error)))))
    (call $respond (local.get $response)))

  ;; Posts the request's body to `/echo` at an authority, and answers with what comes back.
  (func $proxy (param $scheme i32) (param $timeout i64) (param $authority i32) (param $len i32)
    (local $request i32) (local $body i32) (local $options i32) (local $future i32)
    (local.set $request (call $request (call $fields)))
    (drop (call $set_method (local.get $request) (i32.const 2) (i32.const 0) (i32.const 0)))
    (drop (call $set_scheme (local.get $request) (i32.const 1) (local.get $scheme) (i32.const 0) (i32.const 0)))
    (drop (call $set_authority (local.get $request) (i32.const 1) (local.get $authority) (local.get $len)))
    (drop (call $set_path (local.get $request) (i32.const 1) (i32.const 130) (i32.const 5)))
    (call $request_body (local.get $request) (i32.const 0))
    (local.set $body (call $unwrap))
    (drop (call $set_timeout (local.tee $options (call $options)) (i32.const 1) (local.get $timeout)))
    (call $send (local.get $request) (i32.const 1) (local.get $options) (i32.const 0))
    (if (i32.load8_u (i32.const 0)) (then (return (call $report (i32.const 8)))))
    (local.set $future (i32.load (i32.const 8)))
    (call $forward (call $incoming_body) (local.get $body))
    (call $block (call $await_response (local.get $future)))
    (call $get_response (local.get $future) (i32.const 0))
    (if (i32.load8_u (i32.const 16)) (then (return (call $report (i32.const 24)))))
    (call $consume_response (i32.load (i32.const 24)) (i32.const 0))
    (call $forward (call $unwrap) (call $begin (call $fields))))

  ;; The status that `/` has at an authority, or else zero.
  (func (export "fetch") (param $authority i32) (param $len i32) (result i32) (local $request i32) (local $future i32)
    (local.set $request (call $request (call $fields)))
    (drop (call $set_scheme (local.get $request) (i32.const 1) (i32.const 0) (i32.const 0) (i32.const 0)))
    (drop (call $set_authority (local.get $request) (i32.const 1) (local.get $authority) (local.get $len)))
    (call $send (local.get $request) (i32.const 0) (i32.const 0) (i32.const 0))
    (if (i32.load8_u (i32.const 0)) (then (return (i32.const 0))))
    (call $block (call $await_response (local.tee $future (i32.load (i32.const 8)))))
    (call $get_response (local.get $future) (i32.const 0))
    (call $status (i32.load (i32.const 24))))

  (func $trap unreachable)
  (func $spin (loop (br 0)))
  (func $flood (local $stream i32)
    (local.set $stream (call $open (call $begin (call $fields))))
    (loop (call $write (local.get $stream) (i32.const 4096) (i32.const 4096) (i32.const 0)) (br 0)))
  (func $wrong_length (local $headers i32)
    (call $append (local.tee $headers (call $fields)) (i32.const 110) (i32.const 14) (i32.const 124) (i32.const 2) (i32.const 0))
    (call $hello (local.get $headers)))

  (func $handle (export "wasi:http/incoming-handler@0.2.12#handle") (param i32 i32) (local $letter i32) (local $rest i32) (local $len i32)
    (global.set $incoming (local.get 0))
    (global.set $outparam (local.get 1))
    (call $path (local.get 0) (i32.const 0))
    (local.set $letter (i32.load8_u offset=1 (i32.load (i32.const 4))))
    (local.set $rest (i32.add (i32.load (i32.const 4)) (i32.const 3)))
    (local.set $len (i32.sub (i32.load (i32.const 8)) (i32.const 3)))

    ;; /broken copies the request's body, and then traps.
    (if (i32.eq (local.get $letter) (i32.const 0x62))
      (then (drop (call $copy (call $incoming_body) (call $begin (call $fields)))) (call $trap)))
    ;; /echo
    (if (i32.eq (local.get $letter) (i32.const 0x65))
      (then (return (call $forward (call $incoming_body) (call $begin (call $clone (call $headers (local.get 0))))))))
    ;; /flood
    (if (i32.eq (local.get $letter) (i32.const 0x66)) (then (call $flood)))
    ;; /grow takes 8 MiB.
    (if (i32.eq (local.get $letter) (i32.const 0x67))
      (then (i32.store (i32.shl (memory.grow (i32.const 128)) (i32.const 16)) (i32.const 1))))
    ;; /length
    (if (i32.eq (local.get $letter) (i32.const 0x6c)) (then (return (call $wrong_length))))
    ;; /nothing
    (if (i32.eq (local.get $letter) (i32.const 0x6e)) (then (return)))
    ;; /print
    (if (i32.eq (local.get $letter) (i32.const 0x70))
      (then (call $write (call $stdout) (i32.const 140) (i32.const 17) (i32.const 0))))
    ;; /spin
    (if (i32.eq (local.get $letter) (i32.const 0x73)) (then (call $spin)))
    ;; /trap
    (if (i32.eq (local.get $letter) (i32.const 0x74)) (then (call $trap)))
    ;; /wait
    (if (i32.eq (local.get $letter) (i32.const 0x77)) (then (call $block (call $timer (i64.const 3600_000_000_000)))))
    ;; /0/AUTHORITY uses HTTP, /1/AUTHORITY uses HTTPS, and /2/AUTHORITY uses HTTP with no time to wait.
    (if (i32.eq (i32.or (local.get $letter) (i32.const 1)) (i32.const 0x31))
      (then (return (call $proxy (i32.and (local.get $letter) (i32.const 1)) (i64.const -1) (local.get $rest) (local.get $len)))))
    (if (i32.eq (local.get $letter) (i32.const 0x32))
      (then (return (call $proxy (i32.const 0) (i64.const 0) (local.get $rest) (local.get $len)))))
    (call $hello (call $fields))))
