//! Seeded random modules count the same when instrumented as the engine does.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use arbitrary::Unstructured;
use stoker::{Config, Engine, ExternType, Linker, Module, Store, Tier, Val};
use stoker_report::Block;
use stoker_rewrite::{Counts, Options, Storage};
use stoker_wasi::WasiCtx;

use crate::support::Folder;

const SEEDS: u64 = 60;
const SAVE: &str = "stoker_save";

fn generate(seed: u64) -> Vec<u8> {
    let word = |place: u64| {
        let mut hasher = DefaultHasher::new();
        (seed, place).hash(&mut hasher);
        hasher.finish().to_le_bytes()
    };
    let config = wasm_smith::Config {
        min_types: 3,
        min_funcs: 5,
        max_imports: 0,
        max_memories: 2,
        export_everything: true,
        memory64_enabled: false,
        threads_enabled: false,
        wide_arithmetic_enabled: false,
        max_memory32_bytes: 1 << 20,
        memory_max_size_required: true,
        max_table_elements: 100,
        table_max_size_required: true,
        ..Default::default()
    };
    let entropy: Vec<u8> = (0..1000).flat_map(word).collect();
    let mut module = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy)).unwrap();
    module.ensure_termination(1000).unwrap();
    module.to_bytes()
}

/// Calls each of these exports with zeros, in one instance. Also gives how many returned before the first trap.
fn run(module: &Module, engine: &Engine, folder: &Folder, names: &[&str]) -> Option<(Store<WasiCtx>, usize)> {
    let mut store = Store::new(engine, WasiCtx::builder().preopen(folder.path(""), ".").unwrap().build());
    let mut linker = Linker::new();
    stoker_wasi::add_to_linker(&mut linker, |ctx| ctx);
    let instance = linker.instantiate(&mut store, module).ok()?;
    let returns = |&&name: &&&str| {
        let Some((_, ExternType::Func(ty))) = module.exports().find(|export| export.0 == name) else { return false };
        let zeros: Vec<_> = ty.params().iter().filter_map(|&ty| Val::default_for(ty)).collect();
        instance.get_func(&mut store, name).unwrap().call(&mut store, &zeros).is_ok()
    };
    let returned = names.iter().take_while(returns).count();
    Some((store, returned))
}

/// Clauses lead to a loop, to a switch and twice to one label, and a frame is abandoned on the way to each.
const CATCHING: &str = r#"(tag $a (param i32)) (tag $b) (tag $c)
    (func $throw (param i32)
        (if (i32.eqz (local.get 0)) (then (throw $a (i32.const 1))))
        (if (i32.eq (local.get 0) (i32.const 1)) (then (throw $b)))
        (if (i32.eq (local.get 0) (i32.const 2)) (then (throw $c))) nop)
    (func $middle (param i32) nop (call $throw (local.get 0)) nop)
    (func (export "f") (local $n i32)
        (loop $again
            (br_if 1 (i32.gt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 50)))
            (block $both (block $switch (result i32)
                (try_table (catch $a $switch) (catch $b $again) (catch $c $both) (catch_all $both)
                    (call $middle (i32.rem_u (local.get $n) (i32.const 4))) nop)
                (i32.const 0))
                (br_table $again $both))
            nop (br $again)))"#;

#[test]
fn instrumented_modules_count_as_the_engine_does() {
    let (folder, engine) = (Folder::new(), Engine::new(Config::new().tier(Tier::Baseline).profile(true)));
    let mut compared = 0;
    for seed in 0..=SEEDS {
        println!("seed {seed}");
        let module = Module::new(&engine, if seed < SEEDS { generate(seed) } else { CATCHING.into() }).unwrap();
        let mut options = Options::new(Path::new("app.wasm"), "counts");
        options.host = Some(stoker_rewrite::Host::Wasi);
        options.storage = Some([Storage::Globals, Storage::Memory][seed as usize % 2]);
        let counting = match stoker_rewrite::instrument(module.parsed(), options) {
            Err(stoker_rewrite::Error::Unsuitable(_)) => continue,
            result => Module::new(&engine, result.unwrap().bytes).unwrap(),
        };

        // Counts are exact only if nothing traps, so leave out each call that does.
        let mut names: Vec<&str> = module.exports().map(|export| export.0).collect();
        let ours = std::iter::from_fn(|| {
            let (store, returned) = run(&module, &engine, &folder, &names)?;
            Some(names.get(returned).is_none().then_some(store).ok_or_else(|| names.remove(returned)))
        })
        .find_map(Result::ok);
        let Some(ours) = ours.map(|store| store.profile().unwrap()) else { continue };

        names.push(SAVE);
        assert_eq!(run(&counting, &engine, &folder, &names).unwrap().1, names.len());
        let counts = Counts::parse(&folder.read("counts")).unwrap();
        let mut theirs = counts.to_profile(module.parsed(), options.path).unwrap().functions;
        // Nothing can count what a clause sends straight to a function's own label.
        for (theirs, ours) in theirs.iter_mut().zip(&ours.functions).filter(|it| !it.1.stops.is_empty()) {
            let is_past_end = |block: &&mut Block| block.offset == module.parsed().body(ours.id.index).end;
            theirs
                .blocks
                .iter_mut()
                .filter(is_past_end)
                .for_each(|block| block.count = ours.blocks.last().unwrap().count);
        }
        assert_eq!(theirs, ours.functions);
        compared += ours.functions.len();
    }
    assert!(compared > SEEDS as usize, "only {compared} functions ran");
}
