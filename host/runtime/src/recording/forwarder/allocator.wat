;; Memory for one call's arguments and result, all of which is freed at once.
(core module $allocator
  (memory (export "memory") 1)
  ;; At 8 is a list whose one item is at 16, where each function leaves its result.
  (data (i32.const 8) "\10\00\00\00\01\00\00\00")
  (global $end (mut i32) (i32.const 4096))

  (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
    (local $start i32) (local $missing i32)
    (local.set $start (i32.and (i32.add (global.get $end) (i32.const 7)) (i32.const -8)))
    (global.set $end (i32.add (local.get $start) (local.get $size)))
    (local.set $missing
      (i32.sub (i32.add (i32.shr_u (global.get $end) (i32.const 16)) (i32.const 1)) (memory.size)))
    (if (i32.gt_s (local.get $missing) (i32.const 0))
      (then (drop (memory.grow (local.get $missing)))))
    (local.get $start))

  ;; The result stays readable until the next call.
  (func (export "finish") (result i32)
    (global.set $end (i32.const 4096))
    (i32.const 8)))

(core instance $allocator (instantiate $allocator))
(alias core export $allocator "memory" (core memory $memory))
(alias core export $allocator "realloc" (core func $realloc))
