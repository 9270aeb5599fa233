//! Running a program until a deadline, while its output is passed on as it comes.

use std::io::{self, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// A program that has ended.
pub struct Ended {
    /// `None` if it was stopped at its deadline.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    pub fn code(&self) -> Option<i32> {
        self.status?.code()
    }
}

/// Runs `command`, and copies all that it prints to `log` at once.
pub fn run(command: &mut Command, deadline: Instant, log: &mut dyn Write) -> io::Result<Ended> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = start(command)?;
    let (sender, pieces) = mpsc::channel();
    forward(child.stdout.take(), 0, sender.clone());
    forward(child.stderr.take(), 1, sender);

    let time_left = || deadline.checked_duration_since(Instant::now());
    let mut printed = [Vec::new(), Vec::new()];
    while let Some((pipe, piece)) = time_left().and_then(|left| pieces.recv_timeout(left).ok()) {
        // A log that cannot be written must not leave the program running.
        _ = log.write_all(&piece).and_then(|()| log.flush());
        printed[pipe].extend(piece);
    }
    // A program can close its output and still hang.
    let mut status = child.try_wait()?;
    while status.is_none() && time_left().is_some() {
        thread::sleep(Duration::from_millis(5));
        status = child.try_wait()?;
    }
    if status.is_none() {
        stop(child);
    }
    let [stdout, stderr] = printed.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Ended {
        status,
        stdout,
        stderr,
    })
}

/// Sends pieces and not lines, so that the name of a test that hangs is seen.
fn forward(pipe: Option<impl Read + Send + 'static>, index: usize, to: Sender<(usize, Vec<u8>)>) {
    let Some(mut pipe) = pipe else { return };
    thread::spawn(move || {
        let mut piece = [0; 4096];
        while let Ok(len @ 1..) = pipe.read(&mut piece) {
            if to.send((index, piece[..len].to_vec())).is_err() {
                break;
            }
        }
    });
}

/// Starts a group of processes, so that stopping compute-sanitizer stops its target too.
#[cfg(target_os = "linux")]
fn start(command: &mut Command) -> io::Result<Child> {
    use std::os::unix::process::CommandExt;
    // SAFETY: `prctl` is a bare system call, which may be made between fork and exec.
    unsafe {
        command.process_group(0).pre_exec(|| {
            // Ctrl-C does not reach another group, so the child is tied to our own life.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        })
    };
    command.spawn()
}

#[cfg(not(target_os = "linux"))]
fn start(command: &mut Command) -> io::Result<Child> {
    command.spawn()
}

fn stop(mut child: Child) {
    #[cfg(target_os = "linux")]
    // SAFETY: the child has not been reaped, so its id is still that of the group that it leads.
    unsafe {
        libc::killpg(child.id().cast_signed(), libc::SIGKILL)
    };
    _ = child.kill();
    // A process that is stuck in the driver may take long to die.
    thread::spawn(move || child.wait());
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn shell(script: &str, seconds: u64) -> (Ended, String) {
        let (deadline, mut log) = (Instant::now() + Duration::from_secs(seconds), Vec::new());
        let ended = run(Command::new("sh").args(["-c", script]), deadline, &mut log);
        (ended.unwrap(), String::from_utf8(log).unwrap())
    }

    #[test]
    fn the_two_outputs_are_kept_apart_and_both_logged() {
        let (ended, log) = shell("echo out; echo err >&2; exit 3", 600);
        assert_eq!(
            (ended.code(), &*ended.stdout, &*ended.stderr),
            (Some(3), "out\n", "err\n")
        );
        assert!(log.contains("out\n") && log.contains("err\n"));
    }

    #[test]
    fn a_hang_is_stopped_with_its_children_and_its_unfinished_line_is_logged() {
        let (ended, log) = shell("sleep 600 & printf $!; exec >&- 2>&-; wait", 2);
        assert_eq!((ended.status, &ended.stdout), (None, &log));
        let stat = format!("/proc/{}/stat", log.parse::<u32>().unwrap());
        let is_alive = || std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"));
        let has_died = (0..1000).any(|_| {
            thread::sleep(Duration::from_millis(10));
            !is_alive()
        });
        assert!(has_died);
    }
}
