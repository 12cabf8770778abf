use http::{HeaderMap, StatusCode};

use super::HeaderError::{Forbidden, Immutable, InvalidSyntax};
use super::*;

fn fields(ctx: &HttpCtx, entries: &[(&str, &str)]) -> Fields {
    let mut fields = Fields::new(ctx);
    entries.iter().for_each(|&(name, value)| fields.append(name, value.into()).unwrap().unwrap());
    fields
}

fn received(ctx: &HttpCtx, entries: &[(&'static str, &str)]) -> Fields {
    let map: HeaderMap = entries.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Fields::received(ctx, map).unwrap()
}

#[test]
fn names_have_no_case_and_values_keep_their_order() {
    let mut fields = fields(&HttpCtx::default(), &[("X-A", "1"), ("b", ""), ("x-a", "2")]);
    assert_eq!(fields.get("x-A"), [b"1", b"2"]);
    assert_eq!(fields.get("b"), [b""]);
    assert!(fields.has("B") && !fields.has("not a name") && fields.get("").is_empty());
    fields.set("X-a", vec!["3".into()]).unwrap().unwrap();
    fields.set("b", Vec::new()).unwrap().unwrap();
    assert_eq!(fields.entries(), [("x-a".into(), "3".into())]);
}

#[test]
fn a_bad_field_changes_nothing() {
    let mut fields = fields(&HttpCtx::default(), &[("content-length", "5")]);
    for (name, value, error) in [
        ("", "v", InvalidSyntax),
        ("a b", "v", InvalidSyntax),
        (":path", "v", InvalidSyntax),
        ("é", "v", InvalidSyntax),
        (&"n".repeat(70_000), "v", InvalidSyntax),
        ("a", "v\r\nb: w", InvalidSyntax),
        ("a", "\0", InvalidSyntax),
        ("Host", "v", Forbidden),
        ("transfer-encoding", "chunked", Forbidden),
        ("CONNECTION", "close", Forbidden),
        ("content-length", "+5", InvalidSyntax),
        ("content-length", "5, 5", InvalidSyntax),
        ("content-length", "", InvalidSyntax),
        ("content-length", "18446744073709551616", InvalidSyntax),
    ] {
        assert_eq!(fields.append(name, value.into()).unwrap(), Err(error), "{name:.20}: {value}");
        assert_eq!(fields.set(name, vec![value.into()]).unwrap(), Err(error), "{name:.20}: {value}");
    }
    assert_eq!(fields.append("content-length", "6".into()).unwrap(), Err(InvalidSyntax));
    assert_eq!(fields.set("content-length", vec!["6".into(), "7".into()]).unwrap(), Err(InvalidSyntax));
    assert_eq!(fields.entries(), [("content-length".into(), "5".into())]);
}

#[test]
fn received_fields_are_filtered_and_only_a_copy_can_change() {
    let ctx = HttpCtx::default();
    let mut fields =
        received(&ctx, &[("a", "1"), ("host", "h"), ("transfer-encoding", "chunked"), ("content-length", "1")]);
    assert_eq!(fields.append("b", Vec::new()).unwrap(), Err(Immutable));
    assert_eq!(fields.set("a", Vec::new()).unwrap(), Err(Immutable));
    fields.mutable_copy(&ctx).unwrap().set("a", Vec::new()).unwrap().unwrap();
    assert_eq!(fields.entries(), [("a".into(), "1".into())]);
}

#[test]
fn too_many_fields_are_a_trap_whatever_the_limit() {
    for (limit, reason) in [(128 << 10, "larger than the limit"), (usize::MAX, "too many names")] {
        let mut fields = Fields::new(&HttpCtx::new(crate::HttpOptions::default().max_fields_size(limit)));
        let error = (0..100_000).find_map(|number| fields.append(&format!("n{number}"), Vec::new()).err()).unwrap();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn all_of_a_guests_messages_have_one_limit() {
    let ctx = HttpCtx::default();
    let large = fields(&ctx, &[("a", &"v".repeat(100_000))]);
    let copies: Vec<_> = (0..10_000).map_while(|_| large.mutable_copy(&ctx).ok()).collect();
    assert_eq!(copies.len(), (64 << 20) / 100_033 - 1);
    let mut request = OutgoingRequest::new(&ctx, Fields::new(&ctx));
    request
        .set_authority(Some("a".repeat(60_000)))
        .and_then(|_| request.set_method(Method::new(&"A".repeat(60_000))))
        .unwrap_err();
    drop(copies);
    large.mutable_copy(&ctx).unwrap();
}

#[test]
fn a_request_can_name_no_host_but_its_authority() {
    let ctx = HttpCtx::default();
    let new = || OutgoingRequest::new(&ctx, Fields::new(&ctx));
    for path in ["http://other/", "other", "@other/", "*", "/a b", "/\r\n", &format!("/{}?q", "a".repeat(70_000))] {
        assert_eq!(new().set_path_with_query(Some(path.into())).unwrap(), Err(()), "{path:.20}");
    }
    for authority in ["", "a/b", "a b", "a?b"] {
        assert_eq!(new().set_authority(Some(authority.into())).unwrap(), Err(()), "{authority}");
    }
    assert_eq!(new().set_method(Method::Other("GET /".into())).unwrap(), Err(()));
    assert_eq!(new().set_scheme(Some(Scheme::Other("a/b".into()))).unwrap(), Err(()));

    let uri = |scheme: Option<&str>, authority: Option<&str>, path: Option<&str>| {
        let mut request = new();
        request.set_scheme(scheme.map(Scheme::new)).unwrap().unwrap();
        // What `http` refuses here is left unset.
        _ = request.set_authority(authority.map(String::from)).unwrap();
        request.set_path_with_query(path.map(String::from)).unwrap().unwrap();
        request.seal().map(|request| request.uri().to_string())
    };
    assert_eq!(uri(None, Some("a"), None).unwrap(), "https://a/");
    assert_eq!(uri(Some("http"), Some("[::1]:81"), Some("?q")).unwrap(), "http://[::1]:81/?q");
    assert_eq!(uri(Some("ftp"), Some("a"), None), Err(ErrorCode::HttpProtocolError));
    for authority in [None, Some("a:99999"), Some("a:b"), Some("a@a"), Some("a:80@b"), Some(":80")] {
        assert_eq!(uri(None, authority, None), Err(ErrorCode::HttpRequestUriInvalid), "{authority:?}");
    }
}

#[test]
fn a_length_that_no_body_will_match_is_never_sent() {
    let ctx = HttpCtx::default();
    let answer = |status: u16, headers: Fields, is_to_head| {
        let response =
            OutgoingResponse { status: StatusCode::from_u16(status).unwrap(), ..OutgoingResponse::new(headers) };
        let (sender, receiver) = std::sync::mpsc::channel();
        ResponseOutparam { is_to_head, send: Box::new(move |answer| sender.send(answer).unwrap()) }.set(Ok(response));
        receiver.recv().unwrap().map(drop)
    };
    let five = || fields(&ctx, &[("content-length", "5")]);
    assert_eq!(answer(200, five(), false), Err(ErrorCode::HttpResponseBodySize(Some(0))));
    assert_eq!([answer(200, five(), true), answer(304, five(), false)], [Ok(()), Ok(())]);
    answer(101, Fields::new(&ctx), false).unwrap_err();

    let two = || received(&ctx, &[("content-length", "0"), ("content-length", "1")]);
    answer(200, two(), false).unwrap_err();
    assert!(OutgoingResponse::new(two()).content.open_body(&ctx).is_none());
    let mut request = OutgoingRequest::new(&ctx, five());
    request.set_authority(Some("a".into())).unwrap().unwrap();
    assert_eq!(request.seal().err(), Some(ErrorCode::HttpRequestBodySize(Some(0))));
}
