//! The constants and records of `wasi_snapshot_preview1`, as they lie in a 32-bit guest's memory.

use bitflags::{Flags, bitflags};
use rustix::fs::{FileType, OFlags};

use super::error::{Errno, Result};
use crate::host::clocks::ClockId;
use crate::host::fs::metadata::Metadata;
use crate::host::wait::Direction;

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Rights: u64 {
        const FD_DATASYNC = 1 << 0;
        const FD_READ = 1 << 1;
        const FD_SEEK = 1 << 2;
        const FD_FDSTAT_SET_FLAGS = 1 << 3;
        const FD_SYNC = 1 << 4;
        const FD_TELL = 1 << 5;
        const FD_WRITE = 1 << 6;
        const FD_ADVISE = 1 << 7;
        const FD_ALLOCATE = 1 << 8;
        const PATH_CREATE_DIRECTORY = 1 << 9;
        const PATH_CREATE_FILE = 1 << 10;
        const PATH_LINK_SOURCE = 1 << 11;
        const PATH_LINK_TARGET = 1 << 12;
        const PATH_OPEN = 1 << 13;
        const FD_READDIR = 1 << 14;
        const PATH_READLINK = 1 << 15;
        const PATH_RENAME_SOURCE = 1 << 16;
        const PATH_RENAME_TARGET = 1 << 17;
        const PATH_FILESTAT_GET = 1 << 18;
        const PATH_FILESTAT_SET_SIZE = 1 << 19;
        const PATH_FILESTAT_SET_TIMES = 1 << 20;
        const FD_FILESTAT_GET = 1 << 21;
        const FD_FILESTAT_SET_SIZE = 1 << 22;
        const FD_FILESTAT_SET_TIMES = 1 << 23;
        const PATH_SYMLINK = 1 << 24;
        const PATH_REMOVE_DIRECTORY = 1 << 25;
        const PATH_UNLINK_FILE = 1 << 26;
        const POLL_FD_READWRITE = 1 << 27;
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct FdFlags: u16 {
        const APPEND = 1 << 0;
        const DSYNC = 1 << 1;
        const NONBLOCK = 1 << 2;
        const RSYNC = 1 << 3;
        const SYNC = 1 << 4;
    }

    #[derive(Clone, Copy)]
    pub(crate) struct OpenFlags: u16 {
        const CREAT = 1 << 0;
        const DIRECTORY = 1 << 1;
        const EXCL = 1 << 2;
        const TRUNC = 1 << 3;
    }

    #[derive(Clone, Copy)]
    pub(crate) struct LookupFlags: u32 {
        const SYMLINK_FOLLOW = 1 << 0;
    }

    #[derive(Clone, Copy)]
    pub(crate) struct TimeFlags: u16 {
        const ATIM = 1 << 0;
        const ATIM_NOW = 1 << 1;
        const MTIM = 1 << 2;
        const MTIM_NOW = 1 << 3;
    }

    #[derive(Clone, Copy)]
    pub(crate) struct TimerFlags: u16 {
        const ABSTIME = 1 << 0;
    }
}

/// Reads a set of flags, refusing bits that WASI does not define.
pub(crate) fn flags<F: Flags<Bits: TryFrom<u32>>>(bits: u32) -> Result<F, Errno> {
    bits.try_into().ok().and_then(F::from_bits).ok_or(Errno::Inval)
}

/// Whether a set of lookup flags asks to follow a final symbolic link.
pub(crate) fn follows(lookup: u32) -> Result<bool, Errno> {
    Ok(flags::<LookupFlags>(lookup)?.contains(LookupFlags::SYMLINK_FOLLOW))
}

impl From<FdFlags> for OFlags {
    fn from(flags: FdFlags) -> Self {
        let mut host = Self::empty();
        host.set(Self::APPEND, flags.contains(FdFlags::APPEND));
        host.set(Self::NONBLOCK, flags.contains(FdFlags::NONBLOCK));
        if flags.intersects(FdFlags::SYNC | FdFlags::RSYNC) {
            host |= Self::SYNC;
        } else if flags.contains(FdFlags::DSYNC) {
            host |= Self::DSYNC;
        }
        host
    }
}

pub(crate) fn clock(id: u32) -> Result<ClockId, Errno> {
    let clocks = [ClockId::Realtime, ClockId::Monotonic, ClockId::ProcessCPUTime, ClockId::ThreadCPUTime];
    clocks.get(id as usize).copied().ok_or(Errno::Inval)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filetype {
    Unknown = 0,
    BlockDevice = 1,
    CharacterDevice = 2,
    Directory = 3,
    RegularFile = 4,
    SocketStream = 6,
    SymbolicLink = 7,
}

impl From<FileType> for Filetype {
    fn from(host: FileType) -> Self {
        match host {
            FileType::BlockDevice => Self::BlockDevice,
            FileType::CharacterDevice => Self::CharacterDevice,
            FileType::Directory => Self::Directory,
            FileType::RegularFile => Self::RegularFile,
            FileType::Socket => Self::SocketStream,
            FileType::Symlink => Self::SymbolicLink,
            FileType::Fifo | FileType::Unknown => Self::Unknown,
        }
    }
}

/// Declares a record that the host writes: its size and alignment, then each field's offset and integer type.
macro_rules! records {
    ($($(#[$doc:meta])* $name:ident: $size:literal, $align:literal { $($offset:literal $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) struct $name {
            $(pub $field: $type,)*
        }

        impl crate::p1::memory::Record for $name {
            const SIZE: usize = $size;
            const ALIGN: u32 = $align;

            fn encode(self, bytes: &mut [u8]) {
                bytes.fill(0);
                $(bytes[$offset..][..size_of::<$type>()].copy_from_slice(&self.$field.to_le_bytes());)*
            }
        }

        #[cfg(test)]
        impl crate::tests::Decode for $name {
            fn decode(bytes: &[u8]) -> Self {
                Self { $($field: <$type>::from_le_bytes(crate::p1::abi::field(bytes, $offset)),)* }
            }
        }
    )*};
}
pub(super) use records;

records! {
    Fdstat: 24, 8 {
        0 filetype: u8,
        2 flags: u16,
        8 rights: u64,
        16 inheriting: u64,
    }

    Filestat: 64, 8 {
        0 device: u64,
        8 inode: u64,
        16 filetype: u8,
        24 links: u64,
        32 size: u64,
        40 accessed: u64,
        48 modified: u64,
        56 changed: u64,
    }

    /// The tag at offset 0 is always zero: a directory.
    Prestat: 8, 4 {
        4 name_len: u32,
    }

    /// The name follows, without a terminator or padding.
    Dirent: 24, 8 {
        0 next: u64,
        8 inode: u64,
        16 name_len: u32,
        20 filetype: u8,
    }

    /// The errno at offset 8 is always zero: a subscription that cannot be served fails the whole call.
    Event: 32, 8 {
        0 userdata: u64,
        10 tag: u8,
        16 bytes: u64,
        24 hangup: u16,
    }
}

impl From<Metadata> for Filestat {
    fn from(Metadata { id, kind, links, size, accessed, modified, changed }: Metadata) -> Self {
        let filetype = Filetype::from(kind) as u8;
        Self { device: id.device, inode: id.inode, filetype, links, size, accessed, modified, changed }
    }
}

pub(crate) struct Subscription {
    pub userdata: u64,
    pub tag: u8,
    pub subject: Subject,
}

pub(crate) enum Subject {
    Timer { clock: ClockId, nanos: u64, absolute: bool },
    Descriptor(u32, Direction),
}

impl Subscription {
    pub(crate) const SIZE: usize = 48;
    pub(crate) const ALIGN: u32 = 8;
    /// The tag of a timer.
    pub(crate) const CLOCK: u8 = 0;

    pub(crate) fn decode(bytes: &[u8; Self::SIZE]) -> Result<Self, Errno> {
        let tag = bytes[8];
        let id = u32::from_le_bytes(field(bytes, 16));
        let subject = match tag {
            Self::CLOCK => Subject::Timer {
                clock: clock(id)?,
                nanos: u64::from_le_bytes(field(bytes, 24)),
                absolute: flags::<TimerFlags>(u16::from_le_bytes(field(bytes, 40)).into())?
                    .contains(TimerFlags::ABSTIME),
            },
            1 => Subject::Descriptor(id, Direction::Read),
            2 => Subject::Descriptor(id, Direction::Write),
            _ => return Err(Errno::Inval),
        };
        Ok(Self { userdata: u64::from_le_bytes(field(bytes, 0)), tag, subject })
    }
}

/// The `N` bytes at `offset` in a record.
pub(crate) fn field<const N: usize>(record: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|i| record[offset + i])
}
