//! The errors that a guest is told of, and what becomes of the libraries' own.

use std::error::Error as _;
use std::fmt;
use std::io::{self, ErrorKind};

use stoker::component::{ComponentType, Lift, Lower};

#[derive(Clone, Debug, PartialEq, ComponentType, Lift, Lower)]
#[component(variant)]
pub(crate) enum ErrorCode {
    #[component(name = "DNS-timeout")]
    DnsTimeout,
    #[component(name = "DNS-error")]
    DnsError(DnsError),
    DestinationNotFound,
    DestinationUnavailable,
    #[component(name = "destination-IP-prohibited")]
    DestinationIpProhibited,
    #[component(name = "destination-IP-unroutable")]
    DestinationIpUnroutable,
    ConnectionRefused,
    ConnectionTerminated,
    ConnectionTimeout,
    ConnectionReadTimeout,
    ConnectionWriteTimeout,
    ConnectionLimitReached,
    #[component(name = "TLS-protocol-error")]
    TlsProtocolError,
    #[component(name = "TLS-certificate-error")]
    TlsCertificateError,
    #[component(name = "TLS-alert-received")]
    TlsAlertReceived(TlsAlert),
    #[component(name = "HTTP-request-denied")]
    HttpRequestDenied,
    #[component(name = "HTTP-request-length-required")]
    HttpRequestLengthRequired,
    #[component(name = "HTTP-request-body-size")]
    HttpRequestBodySize(Option<u64>),
    #[component(name = "HTTP-request-method-invalid")]
    HttpRequestMethodInvalid,
    #[component(name = "HTTP-request-URI-invalid")]
    HttpRequestUriInvalid,
    #[component(name = "HTTP-request-URI-too-long")]
    HttpRequestUriTooLong,
    #[component(name = "HTTP-request-header-section-size")]
    HttpRequestHeaderSectionSize(Option<u32>),
    #[component(name = "HTTP-request-header-size")]
    HttpRequestHeaderSize(Option<FieldSize>),
    #[component(name = "HTTP-request-trailer-section-size")]
    HttpRequestTrailerSectionSize(Option<u32>),
    #[component(name = "HTTP-request-trailer-size")]
    HttpRequestTrailerSize(FieldSize),
    #[component(name = "HTTP-response-incomplete")]
    HttpResponseIncomplete,
    #[component(name = "HTTP-response-header-section-size")]
    HttpResponseHeaderSectionSize(Option<u32>),
    #[component(name = "HTTP-response-header-size")]
    HttpResponseHeaderSize(FieldSize),
    #[component(name = "HTTP-response-body-size")]
    HttpResponseBodySize(Option<u64>),
    #[component(name = "HTTP-response-trailer-section-size")]
    HttpResponseTrailerSectionSize(Option<u32>),
    #[component(name = "HTTP-response-trailer-size")]
    HttpResponseTrailerSize(FieldSize),
    #[component(name = "HTTP-response-transfer-coding")]
    HttpResponseTransferCoding(Option<String>),
    #[component(name = "HTTP-response-content-coding")]
    HttpResponseContentCoding(Option<String>),
    #[component(name = "HTTP-response-timeout")]
    HttpResponseTimeout,
    #[component(name = "HTTP-upgrade-failed")]
    HttpUpgradeFailed,
    #[component(name = "HTTP-protocol-error")]
    HttpProtocolError,
    LoopDetected,
    ConfigurationError,
    InternalError(Option<String>),
}

#[derive(Clone, Debug, PartialEq, ComponentType, Lift, Lower)]
#[component(record)]
pub(crate) struct DnsError {
    pub rcode: Option<String>,
    pub info_code: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, ComponentType, Lift, Lower)]
#[component(record)]
pub(crate) struct TlsAlert {
    alert_id: Option<u8>,
    alert_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, ComponentType, Lift, Lower)]
#[component(record)]
pub(crate) struct FieldSize {
    field_name: Option<String>,
    field_size: Option<u32>,
}

impl ErrorCode {
    pub fn internal(cause: impl ToString) -> Self {
        Self::InternalError(Some(cause.to_string()))
    }

    fn of_io(error: &io::Error) -> Self {
        if let Some(error) = error.get_ref().and_then(|cause| cause.downcast_ref()) {
            return Self::of_tls(error);
        }
        match error.kind() {
            ErrorKind::ConnectionRefused => Self::ConnectionRefused,
            ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof => Self::ConnectionTerminated,
            ErrorKind::TimedOut => Self::ConnectionTimeout,
            ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => Self::DestinationIpUnroutable,
            ErrorKind::AddrNotAvailable | ErrorKind::NetworkDown => Self::DestinationUnavailable,
            ErrorKind::PermissionDenied => Self::DestinationIpProhibited,
            ErrorKind::InvalidData | ErrorKind::InvalidInput => Self::HttpProtocolError,
            _ => Self::internal(error),
        }
    }

    fn of_tls(error: &rustls::Error) -> Self {
        match *error {
            rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented => Self::TlsCertificateError,
            rustls::Error::AlertReceived(alert) => {
                let alert_message = alert.as_str().map(String::from);
                Self::TlsAlertReceived(TlsAlert { alert_id: Some(alert.into()), alert_message })
            }
            _ => Self::TlsProtocolError,
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InternalError(Some(message)) => f.write_str(message),
            Self::HttpRequestBodySize(Some(size)) | Self::HttpResponseBodySize(Some(size)) => {
                write!(f, "a body of {size} bytes does not match its content-length")
            }
            _ => write!(f, "{self:?}"),
        }
    }
}

impl std::error::Error for ErrorCode {}

impl From<io::Error> for ErrorCode {
    fn from(error: io::Error) -> Self {
        Self::of_io(&error)
    }
}

impl From<hyper::Error> for ErrorCode {
    fn from(error: hyper::Error) -> Self {
        if let Some(own) = error.source().and_then(|cause| cause.downcast_ref::<Self>()) {
            own.clone()
        } else if let Some(cause) = error.source().and_then(|cause| cause.downcast_ref()) {
            Self::of_io(cause)
        } else if error.is_parse_too_large() {
            Self::HttpResponseHeaderSectionSize(None)
        } else if error.is_incomplete_message() {
            Self::HttpResponseIncomplete
        } else if error.is_canceled() || error.is_closed() {
            Self::ConnectionTerminated
        } else {
            Self::HttpProtocolError
        }
    }
}
