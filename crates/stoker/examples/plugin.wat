;; What a toolchain would make of a plug-in for this world:
;;
;;   package example:editor@1.0.0;
;;   interface host {
;;       resource document { append: func(text: string); }
;;       log: func(message: string);
;;   }
;;   world plugin {
;;       use host.{document};
;;       record report { bytes: u32, lines: u32 }
;;       export sign: func(document: borrow<document>, name: string) -> report;
;;   }
(component
  (import "example:editor/host@1.0.0" (instance $host
    (export "document" (type $document (sub resource)))
    (export "[method]document.append" (func (param "self" (borrow $document)) (param "text" string)))
    (export "log" (func (param "message" string)))))
  (alias export $host "document" (type $document))

  (core module $libc
    (memory (export "memory") 1)
    ;; One call allocates one string, so it can always go in the same place.
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024)))
  (core instance $libc (instantiate $libc))
  (alias core export $libc "memory" (core memory $memory))

  (core func $append (canon lower (func $host "[method]document.append") (memory $memory)))
  (core func $log (canon lower (func $host "log") (memory $memory)))
  (core func $drop (canon resource.drop $document))
  (core module $plugin
    (import "libc" "memory" (memory 1))
    (import "host" "append" (func $append (param i32 i32 i32)))
    (import "host" "log" (func $log (param i32 i32)))
    (import "host" "drop" (func $drop (param i32)))
    (data (i32.const 16) "\n-- signed")
    (func $sign (export "sign") (param $document i32) (param $name i32) (param $len i32) (result i32)
      (call $append (local.get $document) (i32.const 16) (i32.const 4))
      (call $append (local.get $document) (local.get $name) (local.get $len))
      (call $drop (local.get $document))
      (call $log (i32.const 20) (i32.const 6))
      (i32.store (i32.const 0) (i32.add (local.get $len) (i32.const 4)))
      (i32.store (i32.const 4) (i32.const 1))
      (i32.const 0)))
  (core instance $plugin (instantiate $plugin
    (with "libc" (instance $libc))
    (with "host" (instance (export "append" (func $append)) (export "log" (func $log)) (export "drop" (func $drop))))))

  (type $fields (record (field "bytes" u32) (field "lines" u32)))
  (export $report "report" (type $fields))
  (func (export "sign") (param "document" (borrow $document)) (param "name" string) (result $report)
    (canon lift (core func $plugin "sign") (memory $memory) (realloc (core func $libc "realloc")))))
