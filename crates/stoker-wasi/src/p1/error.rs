//! The ways a call can fail.

use crate::host::error::{Errno as HostErrno, Error as HostError};

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a call did not succeed. The guest sees an errno; the other two end its run.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Error {
    Errno(Errno),
    Fault(Fault),
    Interrupted,
}

/// A pointer on which WASI says that the call shall trap.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{len} bytes at address {address:#x} lie outside the guest's memory")]
    OutOfBounds { address: u32, len: u64 },
    #[error("address {address:#x} is not aligned to {align} bytes")]
    Misaligned { address: u32, align: u32 },
}

/// One row per errno: its name, its number in WASI, and the Linux errno that means the same.
macro_rules! errnos {
    ($($name:ident = $number:literal $($host:ident)?,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Errno {
            $($name = $number,)*
        }

        impl From<HostErrno> for Errno {
            fn from(host: HostErrno) -> Self {
                match host {
                    $($(HostErrno::$host => Self::$name,)?)*
                    _ => Self::Io,
                }
            }
        }
    };
}

errnos! {
    TooBig = 1 TOOBIG,
    Acces = 2 ACCESS,
    AddrInUse = 3 ADDRINUSE,
    AddrNotAvail = 4 ADDRNOTAVAIL,
    AfNoSupport = 5 AFNOSUPPORT,
    Again = 6 AGAIN,
    Already = 7 ALREADY,
    BadF = 8 BADF,
    BadMsg = 9 BADMSG,
    Busy = 10 BUSY,
    Canceled = 11 CANCELED,
    Child = 12 CHILD,
    ConnAborted = 13 CONNABORTED,
    ConnRefused = 14 CONNREFUSED,
    ConnReset = 15 CONNRESET,
    DeadLk = 16 DEADLK,
    DestAddrReq = 17 DESTADDRREQ,
    Dom = 18 DOM,
    DQuot = 19 DQUOT,
    Exist = 20 EXIST,
    Fault = 21 FAULT,
    FBig = 22 FBIG,
    HostUnreach = 23 HOSTUNREACH,
    IdRm = 24 IDRM,
    IlSeq = 25 ILSEQ,
    InProgress = 26 INPROGRESS,
    Intr = 27 INTR,
    Inval = 28 INVAL,
    Io = 29 IO,
    IsConn = 30 ISCONN,
    IsDir = 31 ISDIR,
    Loop = 32 LOOP,
    MFile = 33 MFILE,
    MLink = 34 MLINK,
    MsgSize = 35 MSGSIZE,
    Multihop = 36 MULTIHOP,
    NameTooLong = 37 NAMETOOLONG,
    NetDown = 38 NETDOWN,
    NetReset = 39 NETRESET,
    NetUnreach = 40 NETUNREACH,
    NFile = 41 NFILE,
    NoBufs = 42 NOBUFS,
    NoDev = 43 NODEV,
    NoEnt = 44 NOENT,
    NoExec = 45 NOEXEC,
    NoLck = 46 NOLCK,
    NoLink = 47 NOLINK,
    NoMem = 48 NOMEM,
    NoMsg = 49 NOMSG,
    NoProtoOpt = 50 NOPROTOOPT,
    NoSpc = 51 NOSPC,
    NoSys = 52 NOSYS,
    NotConn = 53 NOTCONN,
    NotDir = 54 NOTDIR,
    NotEmpty = 55 NOTEMPTY,
    NotRecoverable = 56 NOTRECOVERABLE,
    NotSock = 57 NOTSOCK,
    NotSup = 58 NOTSUP,
    NoTty = 59 NOTTY,
    NxIo = 60 NXIO,
    Overflow = 61 OVERFLOW,
    OwnerDead = 62 OWNERDEAD,
    Perm = 63 PERM,
    Pipe = 64 PIPE,
    Proto = 65 PROTO,
    ProtoNoSupport = 66 PROTONOSUPPORT,
    Prototype = 67 PROTOTYPE,
    Range = 68 RANGE,
    RoFs = 69 ROFS,
    SPipe = 70 SPIPE,
    Srch = 71 SRCH,
    Stale = 72 STALE,
    TimedOut = 73 TIMEDOUT,
    TxtBsy = 74 TXTBSY,
    XDev = 75 XDEV,
    NotCapable = 76,
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

impl From<HostError> for Error {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Os(errno) => Self::Errno(errno.into()),
            HostError::Interrupted => Self::Interrupted,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
