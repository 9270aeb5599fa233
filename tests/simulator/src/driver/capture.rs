//! What a capture in progress forbids.
//!
//! As on a card, a capture in global mode binds every thread, so a test that makes one must run alone.
//! The other modes bind only the capturing thread here, so that tests can run side by side. A card
//! would also refuse another thread's wait for the whole device.

use super::Driver;
use super::queue::{StreamId, Work};
use super::thread::ThreadId;
use crate::error::{Code, Result};

/// A `CUstreamCaptureMode`.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

impl Mode {
    pub fn new(mode: u32) -> Result<Self> {
        let known = [Self::Global, Self::ThreadLocal, Self::Relaxed]
            .get(mode as usize)
            .copied();
        known.ok_or_else(|| Code::InvalidValue.because("an unknown capture mode"))
    }
}

pub struct Capture {
    pub thread: ThreadId,
    pub mode: Mode,
    pub work: Vec<Work>,
    /// A forbidden call was made, so the capture can only be ended.
    pub spoilt: bool,
}

impl Capture {
    pub fn binds_this_thread(&self) -> bool {
        self.mode == Mode::Global || self.thread == ThreadId::current()
    }
}

impl Driver {
    /// Fails, and spoils them, if any captures match.
    pub(super) fn forbid_if(
        &mut self,
        code: Code,
        what: &str,
        matches: impl Fn(StreamId, &Capture) -> bool,
    ) -> Result {
        let mut outcome = Ok(());
        for (&stream, capture) in &mut self.captures {
            if matches(stream, capture) {
                capture.spoilt = true;
                outcome = Err(code.because(format!("{what} during stream capture")));
            }
        }
        outcome
    }

    /// The capture that work on a stream would go into.
    pub(super) fn capture_on(&mut self, stream: StreamId) -> Result<Option<&mut Capture>> {
        if stream == StreamId::Legacy {
            self.forbid_if(
                Code::CaptureImplicit,
                "using the null stream",
                |other, capture| other.is_blocking() && capture.binds_this_thread(),
            )?;
        }
        match self.captures.get_mut(&stream) {
            Some(capture) if capture.spoilt => Err(Code::CaptureInvalidated.into()),
            capture => Ok(capture),
        }
    }

    /// For the calls that the manual calls potentially unsafe, which a graph would not replay.
    pub(super) fn forbid_unless_relaxed(&mut self, what: &str) -> Result {
        let own_mode = self.thread().capture_mode;
        self.forbid_if(
            Code::CaptureUnsupported,
            what,
            |_, capture| match own_mode {
                Mode::Global => capture.mode != Mode::Relaxed && capture.binds_this_thread(),
                Mode::ThreadLocal => {
                    capture.mode != Mode::Relaxed && capture.thread == ThreadId::current()
                }
                Mode::Relaxed => false,
            },
        )
    }

    /// For what can never be captured.
    pub(super) fn forbid_on(&mut self, stream: StreamId, what: &str) -> Result {
        self.capture_on(stream)?;
        self.forbid_if(Code::CaptureUnsupported, what, |other, _| other == stream)
    }

    pub(super) fn forbid_waiting_on(&mut self, stream: StreamId) -> Result {
        self.forbid_on(stream, "waiting for the stream")?;
        self.forbid_unless_relaxed("waiting for a stream")
    }
}
