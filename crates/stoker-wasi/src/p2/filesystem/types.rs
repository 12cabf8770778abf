//! The values of `wasi:filesystem/types`, and what they are to the services.

use rustix::fs::{self, FileType};
use stoker::component::{ComponentType, Lift, Lower, flags};

use crate::host::file::FileId;
use crate::host::fs::metadata::{Metadata, NewTime, NewTimes};
use crate::p2::bind::error_codes;
use crate::p2::clocks::Datetime;

error_codes! {
    otherwise: Io,
    Access = ACCESS,
    WouldBlock = AGAIN,
    Already = ALREADY,
    BadDescriptor = BADF,
    Busy = BUSY,
    Deadlock = DEADLK,
    Quota = DQUOT,
    Exist = EXIST,
    FileTooLarge = FBIG,
    IllegalByteSequence = ILSEQ,
    InProgress = INPROGRESS,
    Interrupted = INTR,
    Invalid = INVAL,
    Io = IO,
    IsDirectory = ISDIR,
    Loop = LOOP,
    TooManyLinks = MLINK,
    MessageSize = MSGSIZE,
    NameTooLong = NAMETOOLONG,
    NoDevice = NODEV,
    NoEntry = NOENT,
    NoLock = NOLCK,
    InsufficientMemory = NOMEM,
    InsufficientSpace = NOSPC,
    NotDirectory = NOTDIR,
    NotEmpty = NOTEMPTY,
    NotRecoverable = NOTRECOVERABLE,
    Unsupported = NOTSUP | NOSYS,
    NoTty = NOTTY,
    NoSuchDevice = NXIO,
    Overflow = OVERFLOW,
    NotPermitted = PERM,
    Pipe = PIPE,
    ReadOnly = ROFS,
    InvalidSeek = SPIPE,
    TextFileBusy = TXTBSY,
    CrossDevice = XDEV,
}

flags! {
    /// What a descriptor allows, and how its writes reach the disk.
    pub(super) DescriptorFlags {
        const READ;
        const WRITE;
        const FILE_INTEGRITY_SYNC;
        const DATA_INTEGRITY_SYNC;
        const REQUESTED_WRITE_SYNC;
        const MUTATE_DIRECTORY;
    }
}

flags! {
    /// How a path is resolved.
    pub(super) PathFlags {
        const SYMLINK_FOLLOW;
    }
}

impl PathFlags {
    pub(super) fn follows(self) -> bool {
        self.contains(Self::SYMLINK_FOLLOW)
    }
}

flags! {
    /// How a file is opened.
    pub(super) OpenFlags {
        const CREATE;
        const DIRECTORY;
        const EXCLUSIVE;
        const TRUNCATE;
    }
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
pub(super) enum DescriptorType {
    Unknown,
    BlockDevice,
    CharacterDevice,
    Directory,
    Fifo,
    SymbolicLink,
    RegularFile,
    #[expect(
        dead_code,
        reason = "the preview 1 adapter traps on it, so a program could not list a folder with a socket"
    )]
    Socket,
}

impl From<FileType> for DescriptorType {
    fn from(kind: FileType) -> Self {
        match kind {
            FileType::BlockDevice => Self::BlockDevice,
            FileType::CharacterDevice => Self::CharacterDevice,
            FileType::Directory => Self::Directory,
            FileType::Fifo => Self::Fifo,
            FileType::Symlink => Self::SymbolicLink,
            FileType::RegularFile => Self::RegularFile,
            FileType::Socket | FileType::Unknown => Self::Unknown,
        }
    }
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct DescriptorStat {
    r#type: DescriptorType,
    link_count: u64,
    size: u64,
    data_access_timestamp: Option<Datetime>,
    data_modification_timestamp: Option<Datetime>,
    status_change_timestamp: Option<Datetime>,
}

impl From<Metadata> for DescriptorStat {
    fn from(metadata: Metadata) -> Self {
        Self {
            r#type: metadata.kind.into(),
            link_count: metadata.links,
            size: metadata.size,
            data_access_timestamp: Some(Datetime::from_nanos(metadata.accessed)),
            data_modification_timestamp: Some(Datetime::from_nanos(metadata.modified)),
            status_change_timestamp: Some(Datetime::from_nanos(metadata.changed)),
        }
    }
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(variant)]
pub(super) enum NewTimestamp {
    NoChange,
    Now,
    Timestamp(Datetime),
}

pub(super) fn new_times(accessed: NewTimestamp, modified: NewTimestamp) -> Result<NewTimes, ErrorCode> {
    let time = |timestamp| match timestamp {
        NewTimestamp::NoChange => Ok(NewTime::Keep),
        NewTimestamp::Now => Ok(NewTime::Now),
        NewTimestamp::Timestamp(time) => time.to_nanos().map(NewTime::At).ok_or(ErrorCode::Overflow),
    };
    Ok(NewTimes { accessed: time(accessed)?, modified: time(modified)? })
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct DirectoryEntry {
    pub r#type: DescriptorType,
    pub name: String,
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
pub(super) enum Advice {
    Normal,
    Sequential,
    Random,
    WillNeed,
    DontNeed,
    NoReuse,
}

impl From<Advice> for fs::Advice {
    fn from(advice: Advice) -> Self {
        match advice {
            Advice::Normal => Self::Normal,
            Advice::Sequential => Self::Sequential,
            Advice::Random => Self::Random,
            Advice::WillNeed => Self::WillNeed,
            Advice::DontNeed => Self::DontNeed,
            Advice::NoReuse => Self::NoReuse,
        }
    }
}

/// The C library gives this to programs as the inode number, so it follows a file's identity and not its contents.
#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct MetadataHash {
    lower: u64,
    upper: u64,
}

impl From<FileId> for MetadataHash {
    fn from(id: FileId) -> Self {
        let hash = blake3::hash([id.device.to_le_bytes(), id.inode.to_le_bytes()].as_flattened());
        let (words, _) = hash.as_bytes().as_chunks();
        Self { lower: u64::from_le_bytes(words[0]), upper: u64::from_le_bytes(words[1]) }
    }
}
