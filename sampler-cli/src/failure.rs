//! Why a command stopped, and the exit status that says so.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

/// The reason that a command did not succeed.
#[derive(Debug)]
pub enum Failure {
    /// The flags or parameters are wrong.
    Usage(anyhow::Error),
    /// A file, a row, a model or the device is at fault.
    Input(anyhow::Error),
    /// Whoever read our output has gone, as `head` does.
    ClosedPipe,
}

impl Failure {
    /// A mistake in the flags or parameters.
    pub fn usage(message: impl Display) -> Self {
        Self::Usage(anyhow::anyhow!("{message}"))
    }

    /// The user asked for `what`, which only a build with the Cargo feature `feature` has.
    #[cfg(not(all(any(feature = "cuda", feature = "cuda-dynamic"), feature = "model")))]
    pub fn not_built(what: &str, feature: &str) -> Self {
        Self::usage(format_args!(
            "{what} is not part of this build; add `--features {feature}` to `cargo run` or `cargo install`"
        ))
    }

    /// Prints the cause and returns the exit status.
    pub fn report(self) -> ExitCode {
        let (error, status) = match self {
            Self::Input(error) => (error, 1),
            Self::Usage(error) => (error, 2),
            Self::ClosedPipe => return ExitCode::SUCCESS,
        };
        // Unlike `eprintln!`, this does not panic when standard error is closed too.
        let _ = writeln!(std::io::stderr(), "error: {}", message(&error));
        ExitCode::from(status)
    }
}

/// The error and its causes. A cause that the message already ends with is not repeated.
fn message(error: &anyhow::Error) -> String {
    let causes = error.chain().skip(1).map(ToString::to_string);
    causes.fold(error.to_string(), |message, cause| {
        match message.ends_with(&cause) {
            true => message,
            false => format!("{message}: {cause}"),
        }
    })
}

impl From<sampler_decode::Error> for Failure {
    fn from(error: sampler_decode::Error) -> Self {
        if matches!(error, sampler_decode::Error::OverBudget { .. }) {
            Self::usage(format_args!("{error}; --no-budget lifts it"))
        } else if error.is_bad_params() || matches!(error, sampler_decode::Error::Prompt(_)) {
            Self::Usage(error.into())
        } else {
            Self::Input(error.into())
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Input(error)
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::sync::Arc;

    #[test]
    fn each_cause_is_said_once() {
        let error = sampler_decode::Error::Model(Arc::new(io::Error::other("no memory")));
        assert_eq!(
            super::message(&anyhow::Error::new(error).context("step 3")),
            "step 3: the model failed: no memory"
        );
    }
}
