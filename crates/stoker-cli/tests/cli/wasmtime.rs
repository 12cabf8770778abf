//! Wasmtime's command lines: each key has its meaning, is accepted, or is refused by name.

use crate::support::{Folder, Ran, TRAPPED, WASI, in_every_tier};

const NOTHING: &str = r#"(func (export "_start") nop nop)"#;
const GROWING: &str = r#"(memory 1) (memory 1) (table 3 funcref) (table 3 funcref)
    (func (export "memories") (param i32) (result i32 i32) (memory.grow 0 (local.get 0)) (memory.grow 1 (local.get 0)))
    (func (export "tables") (param i32) (result i32 i32)
        (table.grow 0 (ref.null func) (local.get 0)) (table.grow 1 (ref.null func) (local.get 0)))"#;

#[test]
fn keys_come_in_every_form_and_the_last_counts() {
    let folder = Folder::with_app(NOTHING);
    let forms =
        ["-W fuel=N", "-Wfuel=N", "-W=fuel=N", "--wasm fuel=N", "--wasm=simd,fuel=0x0_N,gc=yes", "-W fuel=0 -W fuel=N"];
    for command in ["", "run", "profile"] {
        for form in forms {
            folder.stoker(&format!("{command} {} app.wat", form.replace('N', "2"))).status(0);
            folder.stoker(&format!("{command} {} app.wat", form.replace('N', "1"))).status(TRAPPED).says(&["fuel"]);
        }
    }
    for both in ["--fuel 1 -W fuel=9", "--fuel 9 -W fuel=1"] {
        folder.stoker(&format!("run {both} app.wat")).status(TRAPPED);
    }
    let tuning =
        "--optimize opt-level=s,memory-init-cow=false --codegen cranelift-has_avx,inlining=gc --debug symbols=n";
    assert_eq!(folder.stoker(&format!("run {tuning} --wasi threads,tcp=n app.wat")).status(0).stderr, "");
}

#[test]
fn every_key_in_the_help_does_as_that_says() {
    let folder = Folder::with_app(NOTHING);
    for (flag, count) in [("-W", 52), ("-S", 34), ("-O", 46), ("-C", 12), ("-D", 13)] {
        let help = folder.text(&format!("run {flag} help"));
        assert_eq!(help.lines().count(), count);
        let mut accepted = Vec::new();
        for line in help.lines() {
            let usage = line.split_whitespace().nth(1).unwrap();
            let (name, values) = usage.split_at(usage.find(['[', '=']).unwrap());
            let value = values.trim_matches(['[', '=', ']']).split('|').next().unwrap();
            let key = format!("{name}={}", if matches!(value, "N" | "DURATION") { "1000000" } else { value });
            if line.contains("Refused") {
                folder
                    .stoker(&format!("run {flag} {key} app.wat"))
                    .status(2)
                    .says(&[&format!("{flag} {name} is refused: ")]);
                accepted.extend(line.contains("Refused if on").then(|| format!("{name}=n")));
            } else if line.contains("Components only") {
                folder.stoker(&format!("run {flag} {key} app.wat")).refuses(&[name, "only for components"]);
            } else {
                accepted.push(key);
            }
        }
        folder.stoker(&format!("run {flag} {} app.wat", accepted.join(","))).status(0);
    }
}

#[test]
fn a_mistake_gets_advice_that_helps() {
    let folder = Folder::with_app(NOTHING);
    let cases = [
        ("-W fule=1", "did you mean `-W fuel`?"),
        ("-W max_memory_size=1", "did you mean `-W max-memory-size`?"),
        ("-W max-memory=1", "did you mean `-W max-memor"),
        ("-W inherit-env", "did you mean `-S inherit-env`?"),
        ("-S frobnicate", "`-S help` lists them"),
        ("-W simd,,gc", "no such key"),
        ("-W fuel", "-W fuel takes a whole number"),
        ("-W max-memory-size=64MiB", "no unit"),
        ("-W fuel=99999999999999999999", "whole number"),
        ("-W timeout=soon", "takes a duration"),
        ("-W simd=maybe", "takes y or n"),
        ("-O opt-level=3", "0, 1, 2, s"),
        ("-W trap-on-grow-failure", "refused"),
        ("-S tcplisten=127.0.0.1:0", "-S inherit-network"),
        ("--allow-precompiled", "run the .wasm"),
        ("--profile=perfmap", "--perf-map"),
        ("-R path=trace", "--deterministic"),
        ("--dir a::b::ro", "--dir-ro"),
        ("-Z", "'-Z'"),
    ];
    for (flags, advice) in cases {
        let ran = folder.stoker(&format!("run {flags} app.wat")).status(2).prints("").says(&[advice]);
        assert!(!ran.stderr.contains("as a value"), "{ran:?}");
    }
    assert!(!folder.stoker("report --profile p").status(2).stderr.contains("Wasmtime"));
}

#[test]
fn a_timeout_has_wasmtimes_units() {
    let folder = Folder::with_app(r#"(func (export "_start") (loop (br 0)))"#);
    for (timeout, said) in [("1", "1s"), ("20ms", "20ms"), ("900μs", "900us"), ("5ms --timeout 1h", "5ms")] {
        folder.stoker(&format!("run -W timeout={timeout} app.wat")).status(TRAPPED).says(&["timed out after ", said]);
    }
}

#[test]
fn the_size_of_each_memory_and_table_is_limited_apart() {
    let folder = Folder::with_app(GROWING);
    let pool = "-O pooling-allocator,pooling-max-memory-size=196608";
    for limit in [
        "-W max-memory-size=196608",
        "-W max-memory-size=262143",
        pool,
        "-O memory-may-move=n,memory-reservation=196608",
    ] {
        folder.stoker(&format!("run {limit} --invoke memories app.wat 2")).status(0).prints("1\n1\n");
        folder.stoker(&format!("run {limit} --invoke memories app.wat 3")).status(0).prints("-1\n-1\n");
        folder.stoker(&format!("run {limit} --invoke tables app.wat 100000")).status(0).prints("3\n3\n");
    }
    for idle in ["-O pooling-max-memory-size=0", "-O memory-reservation=0"] {
        folder.stoker(&format!("run {idle} --invoke memories app.wat 3")).status(0).prints("1\n1\n");
    }
    folder.stoker("run -W max-table-elements=5 --invoke tables app.wat 2").status(0).prints("3\n3\n");
    folder.stoker("run -W max-table-elements=5 --invoke tables app.wat 3").status(0).prints("-1\n-1\n");
    folder.stoker("run -W max-memory-size=65535 app.wat").refuses(&["app.wat: ", "memory", "65535"]);
    folder.stoker("run -W max-table-elements=2 app.wat").refuses(&["app.wat: ", "table", "limit of 2"]);
}

#[test]
fn instances_memories_and_tables_are_counted() {
    let folder = Folder::with_app(GROWING);
    let pool = "-O pooling-allocator,pooling-max-tables-per-module";
    for (key, needed) in [("-W max-instances", 2), ("-W max-memories", 4), ("-W max-tables", 4), (pool, 2)] {
        let run = |limit| folder.stoker(&format!("run {key}={limit} --preload a=app.wat app.wat"));
        run(needed).status(0);
        run(needed - 1).refuses(&[&format!("would be {needed}, which is over the limit")]);
    }
}

#[test]
fn what_fits_wasmtimes_stack_runs_and_much_more_does_not() {
    // Wasmtime keeps no room for these locals, and baseline code does.
    let sets: String = (1..200).map(|local| format!("(local.set {local} (i64.const 1))")).collect();
    let folder = Folder::with_app(format!(
        r#"(func $down (export "down") (param i32) (local {}) {sets}
            (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1))))))"#,
        "i64 ".repeat(200)
    ));
    in_every_tier(|tier| {
        let run = |bytes, depth| {
            folder.stoker(&format!("run --tier {tier} -W max-wasm-stack={bytes} --invoke down app.wat {depth}"))
        };
        run(1 << 20, 65_000).status(0);
        run(1 << 20, 300_000).status(TRAPPED).says(&["call stack exhausted"]);
    });
    folder.write("app.wat", r#"(func $down (export "down") (param i32) (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1))))))"#);
    folder.stoker("run -W max-wasm-stack=0x1000000 --invoke down app.wat 1000000").status(0);
    folder.stoker("run -W max-wasm-stack=16384 --invoke down app.wat 1000").status(0);
    folder.stoker("run -W max-wasm-stack=16384 --invoke down app.wat 10000").status(TRAPPED);
}

#[test]
fn a_feature_that_is_off_bars_the_modules_that_use_it() {
    let cases = [
        ("simd", "(func (drop (v128.const i64x2 0 0)))"),
        ("relaxed-simd", "(func (param v128) (drop (i32x4.relaxed_trunc_f32x4_s (local.get 0))))"),
        ("bulk-memory", "(memory 1) (func (memory.fill (i32.const 0) (i32.const 0) (i32.const 0)))"),
        ("multi-value", "(func (result i32 i32) unreachable)"),
        ("multi-memory", "(memory 1) (memory 1)"),
        ("memory64", "(memory i64 1)"),
        ("tail-call", "(func return_call 0)"),
        ("gc", "(type (struct))"),
        ("exceptions", "(tag)"),
        ("extended-const", "(global i32 (i32.add (i32.const 1) (i32.const 1)))"),
        ("threads", "(memory 1 1 shared)"),
    ];
    let (folder, plain) = (Folder::new(), Folder::with_app(NOTHING));
    for (feature, uses) in cases {
        folder.write("app.wat", format!("{uses} {NOTHING}"));
        folder.stoker(&format!("run -W {feature}=n,{feature} app.wat")).status(0);
        folder.stoker(&format!("run -W {feature}=n app.wat")).refuses(&[&format!("app.wat: -W {feature}=n bars")]);
        folder.stoker("run -W all-proposals=n app.wat").refuses(&["all-proposals=n bars"]);
        plain.stoker(&format!("run -W {feature}=n app.wat")).status(0);
    }
    folder.stoker("run -W threads,all-proposals=n app.wat").status(0);
    folder.stoker("run -W shared-memory=n app.wat").refuses(&["shared-memory=n"]);
    folder.write("plain.wat", NOTHING);
    folder.stoker("run -W threads=n --preload a=app.wat plain.wat").refuses(&["app.wat: -W threads=n"]);
    folder.stoker("compile -W threads=n app.wat").refuses(&["app.wat: -W threads=n"]);
    folder.write("app.wat", "(func i32.add)");
    folder.stoker("run -W simd=n app.wat").refuses(&["invalid module"]);
}

#[test]
fn unknown_imports_trap_or_give_zeros() {
    let folder =
        Folder::with_app(r#"(import "a" "f" (func $f (result i32))) (func (export "f") (result i32) call $f)"#);
    let run = |keys| folder.stoker(&format!("run -W {keys} --invoke f app.wat"));
    run("unknown-imports-default").status(0).prints("0\n");
    run("unknown-imports-trap").status(TRAPPED).says(&["unknown import"]);
    run("unknown-imports-trap,unknown-imports-default").status(TRAPPED);
    run("unknown-imports-trap=n").refuses(&["unknown import"]);
}

#[test]
fn nans_can_be_canonical() {
    let folder = Folder::with_app(
        r#"(func (export "f") (param i32) (result i32)
            (i32.reinterpret_f32 (f32.add (f32.reinterpret_i32 (local.get 0)) (f32.const 1))))"#,
    );
    in_every_tier(|tier| {
        for (is_on, bits) in [("n", 0x7fc0_0001), ("y", 0x7fc0_0000)] {
            let line = format!("run --tier {tier} -W nan-canonicalization={is_on} --invoke f app.wat 0x7fc00001");
            folder.stoker(&line).status(0).prints(&format!("{bits}\n"));
        }
    });
}

#[test]
fn variables_and_streams_are_inherited_as_asked() {
    let folder = Folder::with_app(format!(
        r#"{WASI}
        (func (export "env") (drop (call $environ_sizes_get (i32.const 16) (i32.const 20)))
            (drop (call $environ_get (i32.const 100) (i32.const 1000))) (call $print (i32.const 1000) (i32.load (i32.const 20))))
        (func (export "echo") (param $to i32) (i32.store (i32.const 0) (i32.const 100)) (i32.store (i32.const 4) (i32.const 100))
            (drop (call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)))
            (call $exit (call $fd_write (local.get $to) (i32.const 0) (i32.const 1) (i32.const 8))))"#
    ));
    let env = |flags| {
        Ran::from(
            folder
                .prepare(&format!("run --no-cache {flags} --invoke env app.wat"))
                .env_clear()
                .envs([("A", "1"), ("B", "2")]),
        )
    };
    env("--env B=3 -S inherit-env").status(0).prints("A=1\0B=3\0");
    env("-S inherit-env=n").status(0).prints("");
    for (key, to, out, err) in [
        ("stdin", 1, "hi", ""),
        ("stdin=n", 1, "", ""),
        ("stdout=n", 1, "", ""),
        ("stdout=n", 2, "", "hi"),
        ("stderr=n", 2, "", ""),
    ] {
        let ran =
            Ran::from(folder.prepare(&format!("run -S inherit-{key} --invoke echo app.wat {to}")).write_stdin("hi"));
        assert_eq!(ran.status(0).prints(out).stderr, err);
    }
    folder.stoker("run -S cli=n --invoke env app.wat").refuses(&["unknown import", "wasi_snapshot_preview1"]);
    folder.write("old.wat", r#"(import "wasi_unstable" "proc_exit" (func (param i32))) (func (export "_start"))"#);
    folder.stoker("run -S preview0 old.wat").status(0);
    folder.stoker("run -S preview0=n old.wat").refuses(&["preview0=n"]);
}

#[test]
fn compile_makes_the_code_that_a_run_with_the_same_keys_needs() {
    let folder = Folder::with_app(NOTHING);
    folder.stoker("run --tier opt -C cache=n app.wat").status(0);
    assert!(!folder.path(".cache").exists());
    let keys = "-W fuel=100,timeout=100s,nan-canonicalization";
    folder
        .stoker(&format!("compile {keys} app.wat"))
        .status(0)
        .prints("1 functions compiled, 0 already cached, 0 skipped\n");
    for (keys, state) in [(keys, "cache warm"), ("-W fuel=100,timeout=100s", "cache cold")] {
        folder.stoker(&format!("run {keys} --verbose cache app.wat")).status(0).says(&[state]);
    }
}

#[test]
fn scripts_take_every_key_but_a_restriction() {
    let folder = Folder::new();
    folder.write("a.wast", "(module)");
    folder.stoker("wast -W all-proposals,threads -C cache=n -O opt-level=0 a.wast").status(0);
    folder.stoker("wast -W simd=n a.wast").refuses(&["-W simd restricts"]);
    folder.stoker("wast -W fuel=1 a.wast").refuses(&["-W fuel restricts"]);
}
