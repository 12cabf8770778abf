//! One run of a job: timed from before the process starts until it has ended, and then checked.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use wait4::Wait4;

use crate::packages::sha256;
use crate::suite::Job;
use crate::times::{Lack, Run};

/// Runs a job's command, whose folder is `work`, and kills it after `limit` seconds.
pub fn run(mut command: Command, job: &Job, work: &Path, limit: f64) -> anyhow::Result<Result<Run, Lack>> {
    let (stdout, stderr) = (work.with_file_name("stdout"), work.with_file_name("stderr"));
    let result: PathBuf = job.result.as_ref().map_or(stdout.clone(), |name| work.join(name));
    // No run may pass on the strength of the one before.
    if result.exists() {
        fs::remove_file(&result)?;
    }
    let stdin = match &job.stdin {
        Some(name) => File::open(work.join(name)).with_context(|| name.display().to_string())?.into(),
        None => Stdio::null(),
    };
    command.stdin(stdin).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
    let timeout = Duration::try_from_secs_f64(limit)?.try_into()?;

    let start = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let handle = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
    let has_ended = poll(&mut [PollFd::new(&handle, PollFlags::IN)], Some(&timeout))? > 0;
    if !has_ended {
        child.kill()?;
    }
    let ended = child.wait4()?;
    let seconds = start.elapsed().as_secs_f64();

    if !has_ended {
        return Ok(Err(Lack::SlowerThan(limit)));
    }
    if ended.status.code() != Some(job.exit) {
        let complaint = String::from_utf8_lossy(&fs::read(&stderr)?).split_whitespace().collect::<Vec<_>>().join(" ");
        return Ok(Err(Lack::Failed(format!("{}: {complaint:.300}", ended.status))));
    }
    let usage = ended.rusage;
    Ok(match sha256(&result) {
        Ok(found) if found[..16] == job.sha256 => Ok(Run {
            seconds,
            cpu_seconds: (usage.utime + usage.stime).as_secs_f64(),
            peak_mib: usage.maxrss as f64 / f64::from(1 << 20),
        }),
        Ok(found) => Err(Lack::Failed(format!("a wrong result, whose SHA-256 starts {found:.16}"))),
        Err(error) => Err(Lack::Failed(format!("no result: {error}"))),
    })
}
