;; What every instrumented module needs besides its probes, whatever its host.

;; The slots, and (func $add (param $slot i32) (param $amount i64) (result i64)), which gives the slot's new value.
{storage}

;; The offset of an indirect call whose callee has not yet recorded it, or 0.
(global $site (export "site") (mut i32) (i32.const 0))
(global $pairs (mut i32) (i32.const 0))

;; How many of the host's calls have not returned.
(global $calls (mut i32) (i32.const 0))
(global $ending (mut i64) (i64.const {unknown_ending}))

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

(func (export "leave")
  (global.set $calls (i32.sub (global.get $calls) (i32.const 1))))

(func $ending_so_far (result i64)
  (select (i64.const {unfinished}) (global.get $ending)
    (i32.and (i32.ne (global.get $calls) (i32.const 0)) (i64.lt_u (global.get $ending) (i64.const {exited})))))
