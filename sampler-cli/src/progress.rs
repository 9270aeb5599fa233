//! A progress bar for many draws.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on standard error, if that is a terminal. It is cleared when dropped.
pub fn bar(label: String, draws: u32) -> ProgressBar {
    let template = "{msg} [{bar:30}] {human_pos}/{human_len} draws, {eta} left";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(draws.into())
        .with_style(style.progress_chars("=> "))
        .with_message(label)
        .with_finish(ProgressFinish::AndClear)
}
