//! Arguments, the environment, clocks, randomness and scheduling.

use std::io::IoSliceMut;

use crate::WasiCtx;
use crate::p1::abi;
use crate::p1::error::{Errno, Result};
use crate::p1::memory::Memory;

impl WasiCtx {
    pub(crate) fn args_sizes_get(&mut self, memory: Memory<'_>, count_out: u32, size_out: u32) -> Result {
        store_sizes(&self.args, memory, count_out, size_out)
    }

    pub(crate) fn args_get(&mut self, memory: Memory<'_>, pointers: u32, buffer: u32) -> Result {
        store_strings(&self.args, memory, pointers, buffer)
    }

    pub(crate) fn environ_sizes_get(&mut self, memory: Memory<'_>, count_out: u32, size_out: u32) -> Result {
        store_sizes(&self.environment, memory, count_out, size_out)
    }

    pub(crate) fn environ_get(&mut self, memory: Memory<'_>, pointers: u32, buffer: u32) -> Result {
        store_strings(&self.environment, memory, pointers, buffer)
    }

    pub(crate) fn clock_res_get(&mut self, mut memory: Memory<'_>, id: u32, out: u32) -> Result {
        let (clock, out) = (abi::clock(id)?, memory.slot(out)?);
        memory.store(out, self.host.clocks.resolution(clock));
        Ok(())
    }

    pub(crate) fn clock_time_get(&mut self, mut memory: Memory<'_>, id: u32, _precision: u64, out: u32) -> Result {
        let (clock, out) = (abi::clock(id)?, memory.slot(out)?);
        memory.store(out, self.host.clocks.read(clock));
        Ok(())
    }

    pub(crate) fn random_get(&mut self, mut memory: Memory<'_>, buffer: u32, len: u32) -> Result {
        let (range, random) = (memory.range(buffer, len)?, &mut self.host.random);
        let fill = |_, targets: &mut [IoSliceMut<'_>]| {
            targets.iter_mut().map(|target| random.fill(target).map(|()| target.len())).sum()
        };
        memory.read_into(&[range], || false, fill).map(drop)
    }

    pub(crate) fn sched_yield(&mut self) -> Result {
        std::thread::yield_now();
        Ok(())
    }

    /// A guest has no signal handlers, and may not signal the host.
    pub(crate) fn proc_raise(&mut self, _signal: u32) -> Result {
        Err(Errno::NotSup.into())
    }
}

/// The number of strings, and their size with a terminator each.
fn sizes(strings: &[Vec<u8>]) -> Result<(u32, u32), Errno> {
    let size: usize = strings.iter().map(|string| string.len() + 1).sum();
    Ok((strings.len() as u32, size.try_into().map_err(|_| Errno::Overflow)?))
}

fn store_sizes(strings: &[Vec<u8>], mut memory: Memory<'_>, count_out: u32, size_out: u32) -> Result {
    let (count_out, size_out) = (memory.slot(count_out)?, memory.slot(size_out)?);
    let (count, size) = sizes(strings)?;
    memory.store(count_out, count);
    memory.store(size_out, size);
    Ok(())
}

fn store_strings(strings: &[Vec<u8>], mut memory: Memory<'_>, pointers: u32, buffer: u32) -> Result {
    let (count, size) = sizes(strings)?;
    let pointers = memory.slots(pointers, count)?;
    let mut bytes = Vec::with_capacity(memory.range(buffer, size)?.len());
    let mut addresses = Vec::with_capacity(strings.len());
    for string in strings {
        addresses.push(buffer + bytes.len() as u32);
        bytes.extend_from_slice(string);
        bytes.push(0);
    }
    memory.store_bytes(buffer, &bytes)?;
    memory.store_all(pointers, addresses);
    Ok(())
}
