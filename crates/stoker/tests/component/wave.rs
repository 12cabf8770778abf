//! Calls as text.

use stoker::ErrorKind;
use stoker::component::{Component, Val};

use crate::support::{ENGINE, assert_fails};

const EXPORTS: &str = r#"(component
    (core module $m (func (export "f") (param i32 i32 i32)))
    (core instance $m (instantiate $m))
    (type $cases (enum "on" "off"))
    (export $switch "switch" (type $cases))
    (func $f (param "a" $switch) (param "b" (option u8)) (canon lift (core func $m "f")))
    (export "top" (func $f))
    (instance (export "a:b/one@1.2.0") (export "only" (func $f)) (export "both" (func $f)))
    (instance (export "a:b/two") (export "both" (func $f))))"#;

#[test]
fn a_function_is_named_as_fully_as_it_must_be() {
    let component = Component::new(&ENGINE, EXPORTS).unwrap();
    let index =
        |interface, name| component.get_export_index(component.get_export_index(None, interface).as_ref(), name);
    let cases = [
        ("top", index("", "top")),
        ("only", index("a:b/one@1.2.0", "only")),
        ("one.both", index("a:b/one@1.2.0", "both")),
        ("a:b/one.both", index("a:b/one@1.2.0", "both")),
        ("a:b/one.both@1.0.0", index("a:b/one@1.2.0", "both")),
        ("a:b/one@1.2.0#both", index("a:b/one@1.2.0", "both")),
        (" a:b/two.both ", index("a:b/two", "both")),
    ];
    for (name, expected) in cases {
        let (found, arguments) = component.parse_call(&format!("{name}(on)")).unwrap();
        assert_eq!((Some(found), arguments), (expected, vec![Val::Enum("on".into()), Val::Option(None)]), "{name}");
    }
}

#[test]
fn a_bad_call_says_what_is_wrong() {
    let component = Component::new(&ENGINE, EXPORTS).unwrap();
    let cases = [
        ("top", "with parentheses"),
        ("(on)", "no function named"),
        ("switch()", r#"no function named "switch""#),
        ("two.only(on)", "no function named"),
        ("both(on)", "a:b/one@1.2.0#both, a:b/two#both"),
        ("top()", "func(a: enum { on, off }, b: option<u8>)"),
        ("top(maybe)", "maybe"),
        ("top(on, 256)", "wrong arguments"),
        ("top(on, 1, 2)", "wrong arguments"),
        ("top(on) x", "wrong arguments"),
    ];
    for (text, words) in cases {
        assert_fails(component.parse_call(text), ErrorKind::Usage, words);
    }
}
