//! Rust's types, against the dynamic values and against the bytes that the specification prescribes.

use std::fmt::Debug;
use std::sync::Arc;

use stoker::ErrorKind;
use stoker::component::{ByteList, ComponentType, FillBytes, Lift, Linker, Lower, Val, WasmList, WasmStr, flags};

use crate::support::{ENCODINGS, REALLOC, Running, Signature, assert_fails, data};

#[derive(ComponentType, Lift, Lower, Clone, Debug, PartialEq)]
#[component(record)]
struct Entry<T> {
    r#type: Colour,
    #[component(name = "ID")]
    id: T,
    may_do: Access,
    shape: Shape,
}

#[derive(ComponentType, Lift, Lower, Clone, Copy, Debug, PartialEq)]
enum Colour {
    Red,
    DarkBlue,
}

#[derive(ComponentType, Lift, Lower, Clone, Debug, PartialEq)]
enum Shape {
    Point,
    Circle(f32),
    Big(i64),
    Small(i8),
}

flags! {
    Access {
        const READ;
        #[component(name = "w")]
        const WRITE;
    }
}

const ENTRY: &[&str] = &["i32", "i32", "i32", "i32", "i64"];

/// `$t3` is an `Entry<u16>`.
fn signature(text: &str, params: &[&'static str], results: &[&'static str]) -> Signature {
    let mut signature = Signature::new(text, params, results);
    signature.name(r#"(enum "red" "dark-blue")"#);
    signature.name(r#"(flags "read" "w")"#);
    signature.name(r#"(variant (case "point") (case "circle" f32) (case "big" s64) (case "small" s8))"#);
    signature.name(r#"(record (field "type" $t0) (field "ID" u16) (field "may-do" $t1) (field "shape" $t2))"#);
    signature
}

fn entry(shape: Shape) -> Entry<u16> {
    Entry { r#type: Colour::DarkBlue, id: 0x0302, may_do: Access::WRITE, shape }
}

/// Sends a value from Rust's type to a `Val` and back, and then the other way.
#[track_caller]
fn agrees<T: Lift + Lower + Clone + Debug + PartialEq + Send + Sync + 'static>(
    ty: &str,
    flat: &[&'static str],
    value: T,
    wave: &'static str,
) {
    let signature = signature(&format!(r#"(param "x" {ty}) (result {ty})"#), flat, flat);
    for encoding in ENCODINGS {
        let (text, mut linker) = (signature.chain(&[signature.relay(encoding, REALLOC)]), Linker::new());
        linker.root().func_new("f", move |_, _, params, results| {
            assert_eq!(params[0].to_wave()?, wave);
            results.clone_from_slice(params);
            Ok(())
        });
        let Running { mut store, instance } = Running::with(&text, linker.clone(), ());
        let func = instance.get_typed_func::<(&T,), (T,)>(&store, "f").unwrap();
        assert_eq!(func.call(&mut store, (&value,)).unwrap().0, value);

        let dynamic = Val::from_wave(func.func().ty(&store).result().unwrap(), wave).unwrap();
        let expected = value.clone();
        linker.root().func_wrap("f", move |_, (value,): (T,)| {
            assert_eq!(value, expected);
            Ok((value,))
        });
        assert_eq!(Running::with(&text, linker, ()).call("f", std::slice::from_ref(&dynamic)).unwrap(), Some(dynamic));
    }
}

#[test]
fn each_rust_type_agrees_with_the_dynamic_value() {
    let pair = &["i32", "i32"];
    agrees("s8", &["i32"], -2i8, "-2");
    agrees("f64", &["f64"], -0.5, "-0.5");
    agrees("(tuple bool char u64)", &["i32", "i32", "i64"], (true, 'é', u64::MAX), "(true, 'é', 18446744073709551615)");
    agrees("string", pair, Arc::<str>::from("añ€😀"), r#""añ€😀""#);
    agrees("(list u8)", pair, vec![1u8, 255], "[1, 255]");
    agrees("(list s16)", pair, Box::<[i16]>::from([-1, 2]), "[-1, 2]");
    agrees("(list (list string))", pair, vec![vec![], vec![String::from("ÿ")]], r#"[[], ["ÿ"]]"#);
    agrees("(option (option f32))", &["i32", "i32", "f32"], Some(Box::new(Some(1.5f32))), "some(some(1.5))");
    agrees("(result (error string))", &["i32"; 3], Err::<(), _>(String::from("no")), r#"err("no")"#);
    agrees("$t3", ENTRY, entry(Shape::Circle(2.5)), "{type: dark-blue, ID: 770, may-do: {w}, shape: circle(2.5)}");
    agrees("(list $t2)", pair, vec![Shape::Point, Shape::Small(-1), Shape::Big(-3)], "[point, small(-1), big(-3)]");
}

#[test]
fn a_record_is_laid_out_as_the_specification_says() {
    let signature = signature("(result $t3)", &[], ENTRY);
    let bytes =
        [[1, 0xee, 2, 3, 2, 0xee, 0xee, 0xee], [2, 0xee, 0xee, 0xee, 0xee, 0xee, 0xee, 0xee], (-3i64).to_le_bytes()];
    let source = signature.source("utf8", &(data(8, bytes.as_flattened()) + REALLOC), "(i32.const 8)");
    let Running { mut store, instance } = Running::new(&signature.chain(&[source]));
    let func = instance.get_typed_func::<(), (Entry<u16>,)>(&store, "f").unwrap();
    assert_eq!(func.call(&mut store, ()).unwrap().0, entry(Shape::Big(-3)));
}

#[test]
fn the_cases_of_a_variant_share_core_values_as_the_specification_says() {
    let signature = signature(r#"(param "x" $t2) (result u64)"#, &["i32", "i64"], &["i64"]);
    let Running { mut store, instance } =
        Running::new(&signature.chain(&[signature.source("utf8", REALLOC, "(local.get 1)")]));
    let func = instance.get_typed_func::<(Shape,), (u64,)>(&store, "f").unwrap();
    let cases = [
        (Shape::Big(-1), u64::MAX),
        (Shape::Point, 0),
        (Shape::Small(-1), 0xffff_ffff),
        (Shape::Circle(-1.0), 0xbf80_0000),
    ];
    for (shape, bits) in cases {
        assert_eq!(func.call(&mut store, (shape,)).unwrap(), (bits,));
    }
}

#[test]
fn a_type_that_differs_in_any_way_is_refused_by_name() {
    #[derive(ComponentType, Lift)]
    enum Swapped {
        DarkBlue,
        Red,
    }

    #[derive(ComponentType, Lift)]
    #[component(variant)]
    enum AsVariant {
        Red,
        DarkBlue,
    }

    let signature = signature("(result (tuple $t0 $t3 string))", &[], ENTRY);
    let Running { store, instance } =
        Running::new(&signature.chain(&[signature.source("utf8", REALLOC, "(i32.const 0)")]));
    macro_rules! refuses {
        ($params:ty, $results:ty, $words:literal) => {
            assert_fails(instance.get_typed_func::<$params, $results>(&store, "f"), ErrorKind::Usage, $words)
        };
    }
    instance.get_typed_func::<(), ((Colour, Entry<u16>, String),)>(&store, "f").unwrap();
    refuses!((), ((Colour, Entry<i16>, String),), "`i16` does not match u16");
    refuses!((), ((Swapped, Entry<u16>, String),), "Swapped` does not match enum { red, dark-blue }");
    refuses!((), ((AsVariant, Entry<u16>, String),), "AsVariant` does not match enum");
    refuses!((), ((Colour, Entry<u16>),), "does not match tuple<enum");
    refuses!((u8,), ((Colour, Entry<u16>, String),), "`(u8,)` does not match tuple<>");
    refuses!((), ((Colour, Entry<u16>, WasmStr),), "post-return may free it");
}

#[test]
fn a_host_function_reads_and_writes_bytes_in_place() {
    let signature = Signature::new(r#"(param "x" (list u8)) (result (list u8))"#, &["i32"; 2], &["i32"; 2]);
    let mut linker = Linker::<Vec<u8>>::new();
    linker.root().func_wrap("f", |mut caller, (bytes,): (WasmList<u8>,)| {
        assert_eq!(bytes.get(&mut caller, 1).unwrap()?, bytes.as_le_slice(&caller)[1]);
        assert!(bytes.get(&mut caller, bytes.len()).is_none());
        let (bytes, kept) = bytes.bytes_and_data_mut(&mut caller);
        kept.extend(bytes.iter().rev());
        let fill = |kept: &mut Vec<u8>, room: &mut [u8]| {
            room.copy_from_slice(kept);
            Ok(())
        };
        Ok((FillBytes::new(kept.len(), fill),))
    });
    let Running { mut store, instance } =
        Running::with(&signature.chain(&[signature.relay("utf8", REALLOC)]), linker, vec![9]);
    let func = instance.get_typed_func::<(ByteList<&str>,), (Vec<u8>,)>(&store, "f").unwrap();
    assert_eq!(func.call(&mut store, (ByteList("ab"),)).unwrap().0, b"\x09ba");
}

#[test]
fn flags_are_a_set() {
    let mut access = !Access::READ;
    assert!(access == Access::WRITE && !access.contains(Access::all()) && access.intersects(Access::all()));
    access |= Access::READ;
    assert_eq!((access.bits(), format!("{access:?}")), (3, r#"{"read", "w"}"#.into()));
    assert!((access ^ Access::all()).is_empty() && (access & Access::empty()).is_empty());
}
