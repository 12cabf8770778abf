use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use hyper::body::Body;
use stoker_wasi::p2::{InputStream, OutputStream, StreamError};

use super::*;
use crate::error_code::ErrorCode;
use crate::{HttpCtx, HttpOptions};

fn body(expected: Option<u64>) -> (OutgoingBody, BodyReader) {
    let ctx = HttpCtx::new(HttpOptions::default().body_buffer_size(10));
    OutgoingBody::new(&ctx, expected, ErrorCode::HttpResponseBodySize)
}

/// The size of the next frame.
fn next(reader: &mut BodyReader) -> Poll<Option<Result<usize, ErrorCode>>> {
    Pin::new(reader)
        .poll_frame(&mut Context::from_waker(Waker::noop()))
        .map_ok(|frame| frame.into_data().unwrap().len())
}

#[test]
fn a_guest_can_get_only_a_buffer_ahead() {
    let (mut body, mut reader) = body(None);
    let mut stream = body.stream().unwrap();
    assert!(body.stream().is_none());
    stream.write(&[0; 7]).unwrap();
    assert_eq!(stream.check_write().unwrap(), 3);
    assert!(matches!(stream.write(&[0; 4]), Err(StreamError::Trap(_))));
    assert_eq!([next(&mut reader), next(&mut reader)], [Poll::Ready(Some(Ok(7))), Poll::Pending]);
    assert_eq!(stream.check_write().unwrap(), 10);
    drop(reader);
    assert!(matches!(stream.check_write(), Err(StreamError::Closed)));
}

#[test]
fn a_body_must_have_its_stated_length() {
    for (written, is_right) in [(4, false), (5, true), (6, false)] {
        let (mut body, mut reader) = body(Some(5));
        assert_eq!(body.stream().unwrap().write(&vec![0; written]).is_ok(), written <= 5);
        let error = ErrorCode::HttpResponseBodySize(Some(written as u64));
        assert_eq!(body.finish(None).err(), (!is_right).then_some(error.clone()));
        assert_eq!(next(&mut reader), Poll::Ready(Some(if is_right { Ok(5) } else { Err(error) })));
    }
}

#[test]
fn a_body_that_is_dropped_unfinished_fails() {
    let (body, mut reader) = body(None);
    drop(body);
    assert!(matches!(next(&mut reader), Poll::Ready(Some(Err(_)))));
}

#[test]
fn a_body_that_is_late_times_out_even_with_no_time_at_all() {
    let (mut source, reader) = body(None);
    source.stream().unwrap().write(b"ab").unwrap();
    let mut body = IncomingBody::new(reader, Some(Duration::ZERO), &HttpCtx::default());
    let mut stream = body.stream().unwrap();
    assert_eq!([stream.read(1).unwrap(), stream.read(9).unwrap()], [b"a", b"b"]);
    let Err(StreamError::LastOperationFailed(error)) = stream.read(1) else { panic!("it did not fail") };
    assert_eq!(error.downcast_ref(), Some(&ErrorCode::ConnectionReadTimeout));
    let mut trailers = body.finish();
    assert_eq!([trailers.get(), trailers.get()], [Some(Ok(Err(ErrorCode::ConnectionReadTimeout))), Some(Err(()))]);
}
