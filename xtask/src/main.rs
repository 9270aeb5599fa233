//! Development tasks. This file only parses the command line and dispatches.

mod api;
mod bench;
mod driver;
mod gpu_check;
mod gpu_cost;
mod ptx;
mod sim;
mod test;
mod tools;
mod workspace;

use std::process::ExitCode;

const USAGE: &str = "\
cargo xtask TASK

  api [--check]            list the libraries' public interface, or check that it holds the release's
  bench [--help]           time the CPU back end beside llama.cpp, candle and a bare read
  cuda-tool NAME           print the path of a program of the CUDA toolkit, fetching it if need be
  gpu-check [--help]       test and time the kernels on a card
  gpu-check --bundle DIR   make a folder that does so without Rust or a network
  gpu-cost [--help]        count what a step costs on the simulator, at its worst too
  ptx [--check] [NAME...]  build the committed PTX, or check that it is fresh and free of spills
  sim -- COMMAND...        run a command with the simulator as its CUDA driver
  test [ARGS...]           cargo test with the GPU tests, on a card or else on the simulator
";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let outcome = match args.as_slice() {
        ["api"] => api::print(),
        ["api", "--check"] => api::check(),
        ["bench", args @ ..] => bench::run(args),
        ["cuda-tool", name] => tools::print_cuda_program(name),
        ["gpu-check", "--bundle", folder] => gpu_check::bundle(folder.as_ref()),
        ["gpu-check", args @ ..] => gpu_check::run(args),
        ["gpu-cost", args @ ..] => gpu_cost::run(args),
        ["ptx", "--check", names @ ..] => ptx::check(names),
        ["ptx", names @ ..] => ptx::build(names),
        ["sim", "--", program, args @ ..] => sim::run(program, args),
        ["test", args @ ..] => test::run(args),
        ["help" | "--help" | "-h"] => {
            print!("{USAGE}");
            Ok(())
        }
        _ => {
            eprint!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
