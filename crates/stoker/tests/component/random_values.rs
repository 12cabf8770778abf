//! Random values of random types, from the host through two components to the host, and back.

use fastrand::Rng;
use stoker::component::{Linker, Type, Val};

use crate::support::{ENCODINGS, REALLOC, Running, Signature};

const SCALARS: [(&str, &str); 12] = [
    ("bool", "i32"),
    ("s8", "i32"),
    ("u8", "i32"),
    ("s16", "i32"),
    ("u16", "i32"),
    ("s32", "i32"),
    ("u32", "i32"),
    ("s64", "i64"),
    ("u64", "i64"),
    ("f32", "f32"),
    ("f64", "f64"),
    ("char", "i32"),
];

/// A type's text, and its core types. The validator checks those.
type Generated = (String, Vec<&'static str>);

fn flatten_variant(payloads: &[Option<Generated>]) -> Vec<&'static str> {
    let mut flat = vec!["i32"];
    for (index, &ty) in payloads.iter().flatten().flat_map(|payload| (1..).zip(&payload.1)) {
        match flat.get(index) {
            None => flat.push(ty),
            Some(&known) if known == ty => {}
            Some(known) => flat[index] = if known.ends_with("32") && ty.ends_with("32") { "i32" } else { "i64" },
        }
    }
    flat
}

fn random_type(rng: &mut Rng, signature: &mut Signature, depth: u32) -> Generated {
    let labels = |count: usize| String::from_iter((0..count).map(|n| format!(r#" "n{n}""#)));
    let kind = rng.u32(..if depth == 0 { 7 } else { 16 });
    let mut member = |rng: &mut Rng| random_type(rng, signature, depth - 1);
    match kind {
        0..3 => rng.choice(SCALARS).map(|(text, flat)| (text.into(), vec![flat])).unwrap(),
        3..5 => ("string".into(), vec!["i32", "i32"]),
        5 => (signature.name(&format!("(enum{})", labels(rng.choice([1, 3, 256, 257]).unwrap()))), vec!["i32"]),
        6 => (signature.name(&format!("(flags{})", labels(rng.choice([1, 8, 9, 16, 17, 32]).unwrap()))), vec!["i32"]),
        7..9 => (format!("(list {})", member(rng).0), vec!["i32", "i32"]),
        9..12 => {
            let (fields, flat): (Vec<_>, Vec<_>) = (0..rng.u32(1..6)).map(|_| member(rng)).unzip();
            let named: String = fields.iter().enumerate().map(|(n, ty)| format!(r#"(field "n{n}" {ty})"#)).collect();
            let text = if kind == 9 {
                format!("(tuple {})", fields.join(" "))
            } else {
                signature.name(&format!("(record {named})"))
            };
            (text, flat.concat())
        }
        12 => {
            let payload = member(rng);
            (format!("(option {})", payload.0), flatten_variant(&[Some(payload)]))
        }
        _ => {
            let count = if kind == 13 { 2 } else { rng.u32(1..5) };
            let payloads = Vec::from_iter((0..count).map(|_| (rng.u32(..4) > 0).then(|| member(rng))));
            let payload = |case: usize| payloads[case].as_ref().map_or("", |it| &it.0);
            let text = match kind {
                13 if payloads[1].is_none() => format!("(result {})", payload(0)),
                13 => format!("(result {} (error {}))", payload(0), payload(1)),
                _ => {
                    let cases: String =
                        (0..payloads.len()).map(|n| format!(r#"(case "n{n}" {})"#, payload(n))).collect();
                    signature.name(&format!("(variant {cases})"))
                }
            };
            (text, flatten_variant(&payloads))
        }
    }
}

/// Each is the last that some encoding has room for in some number of units.
fn random_string(rng: &mut Rng) -> String {
    let limits = &['\x7f', '\u{ff}', '\u{7ff}', '\u{ffff}', char::MAX][..rng.usize(1..=5)];
    let len = rng.choice([0, 1, 2, 5, 20, 20, 20, 1100]).unwrap();
    (0..len)
        .map(|_| (rng.choice(limits).unwrap(), rng.bool(), rng.fork()))
        .map(|(&limit, is_last, mut rng)| if is_last { limit } else { rng.char(..=limit) })
        .collect()
}

fn random_value(rng: &mut Rng, ty: &Type) -> Val {
    let payload = |rng: &mut Rng, ty: Option<&Type>| ty.map(|ty| Box::new(random_value(rng, ty)));
    let bits = rng.u64(..);
    match ty {
        Type::Bool => Val::Bool(rng.bool()),
        Type::S8 => Val::S8(bits as _),
        Type::U8 => Val::U8(bits as _),
        Type::S16 => Val::S16(bits as _),
        Type::U16 => Val::U16(bits as _),
        Type::S32 => Val::S32(bits as _),
        Type::U32 => Val::U32(bits as _),
        Type::S64 => Val::S64(bits as _),
        Type::U64 => Val::U64(bits),
        Type::Float32 => Val::Float32(Some(f32::from_bits(bits as _)).filter(|it| !it.is_nan()).unwrap_or(0.5)),
        Type::Float64 => Val::Float64(Some(f64::from_bits(bits)).filter(|it| !it.is_nan()).unwrap_or(0.5)),
        Type::Char => Val::Char(rng.char(..)),
        Type::String => Val::String(random_string(rng)),
        Type::List(list) => Val::List((0..rng.u32(..5)).map(|_| random_value(rng, list.ty())).collect()),
        Type::Record(it) => Val::Record(it.fields().map(|(name, ty)| (name.into(), random_value(rng, ty))).collect()),
        Type::Tuple(tuple) => Val::Tuple(tuple.types().map(|ty| random_value(rng, ty)).collect()),
        Type::Variant(variant) => {
            let (name, ty) = rng.choice(variant.cases()).unwrap();
            Val::Variant(name.into(), payload(rng, ty))
        }
        Type::Enum(cases) if rng.bool() => Val::Enum(cases.names().last().unwrap().into()),
        Type::Enum(cases) => Val::Enum(rng.choice(cases.names()).unwrap().into()),
        Type::Option(option) => Val::Option(payload(rng, (bits & 1 == 0).then(|| option.ty()))),
        Type::Result(result) if rng.bool() => Val::Result(Ok(payload(rng, result.ok()))),
        Type::Result(result) => Val::Result(Err(payload(rng, result.err()))),
        Type::Flags(flags) => Val::Flags(flags.names().filter(|_| rng.bool()).map(String::from).collect()),
        other => unreachable!("{other}"),
    }
}

/// What the host function was given, and what it is to return.
type Exchange = (Vec<Val>, Option<Val>);

#[test]
fn values_arrive_unchanged_in_both_directions_and_as_text() {
    let mut linker = Linker::<Exchange>::new();
    linker.root().func_new("f", |mut caller, _, params, results| {
        caller.data_mut().0 = params.to_vec();
        results.clone_from_slice(caller.data().1.as_slice());
        Ok(())
    });
    for seed in 0..180 {
        let (rng, mut signature) = (&mut Rng::with_seed(seed), Signature::default());
        for n in 0..rng.u32(..6) {
            let (text, flat) = random_type(rng, &mut signature, 3);
            signature.text += &format!(r#"(param "p{n}" {text})"#);
            signature.params.extend(flat);
        }
        if rng.u32(..8) > 0 {
            let (text, flat) = random_type(rng, &mut signature, 3);
            signature.text += &format!("(result {text})");
            signature.results = flat;
        }
        let relays = [seed % 3, seed / 3 % 3].map(|n| signature.relay(ENCODINGS[n as usize], REALLOC));
        let mut running = Running::with(&signature.chain(&relays), linker.clone(), Exchange::default());
        let ty = running.instance.get_func(&running.store, "f").unwrap().ty(&running.store);
        for _ in 0..4 {
            let params = Vec::from_iter(ty.params().map(|(_, ty)| random_value(rng, ty)));
            let result = ty.result().map(|ty| random_value(rng, ty));
            running.store.data_mut().1 = result.clone();
            assert_eq!(running.call("f", &params).unwrap(), result, "seed {seed}: {ty}");
            assert_eq!(running.store.data().0, params, "seed {seed}: {ty}");
            if let Some((value, ty)) = result.zip(ty.result()) {
                assert_eq!(Val::from_wave(ty, &value.to_wave().unwrap()).unwrap(), value, "seed {seed}");
            }
        }
    }
}

/// Whatever a guest returns, the host and another component agree on what it is, or that it is a trap.
#[test]
fn random_memory_is_a_value_or_a_trap_on_every_path() {
    let (mut values, mut traps) = (0, 0);
    for seed in 0..150 {
        let (rng, mut signature) = (&mut Rng::with_seed(seed), Signature::default());
        let (text, flat) = random_type(rng, &mut signature, 2);
        (signature.text, signature.results) = (format!("(result (tuple {text} u8))"), [flat, vec!["i32"]].concat());
        let bytes = Vec::from_iter(
            (0..512).map(|n| if n % 4 == 0 { rng.u8(..3) * 4 / 3 } else { rng.u8(..) * u8::from(rng.u8(..) < 8) }),
        );
        let libc = crate::support::data(0, &bytes) + REALLOC;
        let source = signature.source(rng.choice(ENCODINGS).unwrap(), &libc, "(i32.const 0)");
        let relay = signature.relay(rng.choice(ENCODINGS).unwrap(), REALLOC);
        let [direct, relayed] = [&[source.clone()][..], &[source, relay]].map(|links| {
            Running::new(&signature.chain(links)).call("f", &[]).map_err(|error| (error.kind(), error.to_string()))
        });
        assert_eq!(format!("{direct:?}"), format!("{relayed:?}"), "seed {seed}");
        match direct {
            Ok(_) => values += 1,
            Err((kind, _)) => traps += u32::from(kind == stoker::ErrorKind::Trap),
        }
    }
    assert!(values > 30 && traps > 10 && values + traps == 150, "{values} values and {traps} traps");
}
