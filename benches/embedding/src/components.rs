//! Calls across a component's boundary, in each direction.

use std::hint::black_box;

use crate::{Result, Work};

const TEXT: &str = "The quick brown fox jumps over the lazy dog, and then naps.";
const RECORDS: u32 = 100;

/// `text` and `points` return their argument. `send-text` and `send-points` pass it to the host so many times, and each time
/// get it back.
const ECHO: &str = r#"(component
    (type $fields (record (field "id" u32) (field "x" f64) (field "y" f64) (field "shown" bool)))
    (import "point" (type $point (eq $fields)))
    (import "text" (func $text (param "x" string) (result string)))
    (import "points" (func $points (param "x" (list $point)) (result (list $point))))
    (core module $libc
        (memory (export "memory") 1)
        (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
        (func (export "free") (param i32)))
    (core instance $libc (instantiate $libc))
    (alias core export $libc "memory" (core memory $memory))
    (alias core export $libc "realloc" (core func $realloc))
    (alias core export $libc "free" (core func $free))
    (core func $text (canon lower (func $text) (memory $memory) (realloc $realloc)))
    (core func $points (canon lower (func $points) (memory $memory) (realloc $realloc)))
    (core module $main
        (import "libc" "memory" (memory 1))
        (import "host" "f" (func $host (param i32 i32 i32)))
        (func (export "echo") (param i32 i32) (result i32)
            (i32.store (i32.const 0) (local.get 0))
            (i32.store (i32.const 4) (local.get 1))
            (i32.const 0))
        (func (export "send") (param i32 i32 i32)
            (loop
                (call $host (local.get 0) (local.get 1) (i32.const 0))
                (br_if 0 (local.tee 2 (i32.sub (local.get 2) (i32.const 1)))))))
    (core instance $a (instantiate $main (with "libc" (instance $libc)) (with "host" (instance (export "f" (func $text))))))
    (core instance $b (instantiate $main (with "libc" (instance $libc)) (with "host" (instance (export "f" (func $points))))))
    (func (export "text") (param "x" string) (result string)
        (canon lift (core func $a "echo") (memory $memory) (realloc $realloc) (post-return $free)))
    (func (export "points") (param "x" (list $point)) (result (list $point))
        (canon lift (core func $b "echo") (memory $memory) (realloc $realloc) (post-return $free)))
    (func (export "send-text") (param "x" string) (param "times" u32)
        (canon lift (core func $a "send") (memory $memory) (realloc $realloc)))
    (func (export "send-points") (param "x" (list $point)) (param "times" u32)
        (canon lift (core func $b "send") (memory $memory) (realloc $realloc))))"#;

macro_rules! cases {
    ($name:ident, $api:ident, $new_linker:expr) => {
        pub fn $name() -> Result<Vec<(String, Work)>> {
            use $api::component::{Component, ComponentType, Lift, Linker, Lower};
            use $api::{Engine, Store};

            #[derive(ComponentType, Lift, Lower)]
            #[component(record)]
            struct Point {
                id: u32,
                x: f64,
                y: f64,
                shown: bool,
            }

            let engine = Engine::default();
            let mut linker: Linker<()> = $new_linker(&engine);
            let _ = linker.root().func_wrap("text", |_, text: (String,)| Ok(text));
            let _ = linker.root().func_wrap("points", |_, points: (Vec<Point>,)| Ok(points));
            let prepared = linker.instantiate_pre(&Component::new(&engine, ECHO)?)?;
            let start = move || -> Result<_> {
                let mut store = Store::new(&engine, ());
                Ok((prepared.instantiate(&mut store)?, store))
            };
            let points: &[Point] =
                Vec::from_iter((0..RECORDS).map(|id| Point { id, x: 0.5, y: 2.0, shown: true })).leak();

            let (instance, mut store) = start()?;
            let func = instance.get_typed_func::<(&str,), (String,)>(&mut store, "text")?;
            let text_in = move |times| (0..times).for_each(|_| _ = black_box(func.call(&mut store, (TEXT,)).unwrap()));
            let (instance, mut store) = start()?;
            let func = instance.get_typed_func::<(&str, u32), ()>(&mut store, "send-text")?;
            let text_out = move |times| func.call(&mut store, (TEXT, times)).unwrap();
            let (instance, mut store) = start()?;
            let func = instance.get_typed_func::<(&[Point],), (Vec<Point>,)>(&mut store, "points")?;
            let points_in =
                move |times| (0..times).for_each(|_| _ = black_box(func.call(&mut store, (points,)).unwrap()));
            let (instance, mut store) = start()?;
            let func = instance.get_typed_func::<(&[Point], u32), ()>(&mut store, "send-points")?;
            let points_out = move |times| func.call(&mut store, (points, times)).unwrap();
            let instances = move |times| (0..times).for_each(|_| drop(start().unwrap()));
            Ok(vec![
                ("A string into a component and back".into(), Box::new(text_in)),
                ("A string out to the host and back".into(), Box::new(text_out)),
                (format!("{RECORDS} records into a component and back"), Box::new(points_in)),
                (format!("{RECORDS} records out to the host and back"), Box::new(points_out)),
                ("A store and an instance of that component".into(), Box::new(instances)),
            ])
        }
    };
}

cases!(ours, stoker, |_| Linker::new());
cases!(theirs, wasmtime, Linker::new);
