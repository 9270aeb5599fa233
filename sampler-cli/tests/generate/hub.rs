//! Downloads, against a stand-in for the hub on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use tempfile::TempDir;

use crate::common::{run, sampler};

/// Once it is downloaded, this model is refused, which shows that it arrived.
const CONFIG: &str = r#"{"model_type": "from-the-hub"}"#;

struct Hub {
    address: String,
    requests: Receiver<String>,
    home: TempDir,
}

impl Hub {
    /// Answers each request with the status line and headers from `answer`, and with [`CONFIG`].
    fn serve(answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (log, requests) = mpsc::channel();
        thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request = lines
                    .take_while(|line| !line.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n");
                let body = if request.starts_with("GET") {
                    CONFIG
                } else {
                    ""
                };
                let head = answer(&request).replace('\n', "\r\n");
                log.send(request).unwrap();
                let response = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}");
                stream.write_all(response.as_bytes()).unwrap();
            }
        });
        Self {
            address,
            requests,
            home: TempDir::new().unwrap(),
        }
    }

    fn generate(&self) -> Command {
        let mut command = sampler("generate");
        command.args(["--model", "some/model", "--prompt", "Hello"]);
        for variable in ["HF_HUB_CACHE", "HF_HUB_OFFLINE"] {
            command.env_remove(variable);
        }
        command
            .env("HF_ENDPOINT", format!("http://{}", self.address))
            .env("NO_PROXY", "*");
        command
            .env("HF_HOME", self.home.path())
            .env("HF_TOKEN", "test-token");
        command
    }

    fn cached(&self, path: &str) -> std::path::PathBuf {
        self.home.path().join("hub/models--some--model").join(path)
    }
}

fn found(len: usize) -> String {
    format!("200 OK\nx-repo-commit: c0ffee\netag: W/\"b10b\"\ncontent-length: {len}")
}

#[test]
fn files_land_in_the_usual_cache_and_are_not_fetched_again() {
    let hub = Hub::serve(|_| found(CONFIG.len()));
    run(hub.generate().env("HF_HUB_OFFLINE", "1")).assert_refused(1, "HF_HUB_OFFLINE");
    assert_eq!(hub.requests.try_iter().count(), 0);

    run(&mut hub.generate()).assert_refused(1, "from-the-hub");
    let read = |path| fs::read_to_string(hub.cached(path)).unwrap();
    assert_eq!(
        ["refs/main", "blobs/b10b", "snapshots/c0ffee/config.json"].map(read),
        ["c0ffee", CONFIG, CONFIG]
    );
    let download = hub.requests.try_iter().last().unwrap();
    assert!(download.starts_with("GET /some/model/resolve/c0ffee/config.json"));
    assert!(download.contains("Bearer test-token"));

    run(hub
        .generate()
        .env("HF_HUB_CACHE", hub.home.path().join("hub"))
        .env("HF_HOME", hub.cached("elsewhere")))
    .assert_refused(1, "from-the-hub");
    assert_eq!(hub.requests.try_iter().count(), 0);
}

#[test]
fn redirects_are_followed_and_storage_never_sees_the_token() {
    let storage = Hub::serve(|_| format!("200 OK\ncontent-length: {}", CONFIG.len()));
    let location = format!(
        "http://{}/signed",
        storage.address.replace("127.0.0.1", "localhost")
    );
    let hub = Hub::serve(move |request| {
        if request.contains("/some/model/") {
            "307 Temporary Redirect\nlocation: /renamed/config.json\ncontent-length: 0".to_owned()
        } else {
            format!(
                "302 Found\nlocation: {location}\nx-repo-commit: c0ffee\nx-linked-etag: \"b10b\"\ncontent-length: 0"
            )
        }
    });
    run(&mut hub.generate()).assert_refused(1, "from-the-hub");
    let [download] = Vec::from_iter(storage.requests.try_iter())
        .try_into()
        .unwrap();
    assert!(!download.contains("test-token"));
}

#[test]
fn a_broken_download_leaves_nothing_behind() {
    let hub = Hub::serve(|_| found(CONFIG.len() + 1));
    run(&mut hub.generate()).assert_refused(1, "cannot download config.json");
    assert_eq!(fs::read_dir(hub.cached("blobs")).unwrap().count(), 0);
    assert!(!hub.cached("snapshots").exists());
}

/// A hub that gives `answer` for every file of a revision that the cache already names.
fn with_cached_revision(answer: &'static str) -> Hub {
    let hub = Hub::serve(move |_| format!("404 Not Found\n{answer}\ncontent-length: 0"));
    fs::create_dir_all(hub.cached("refs")).unwrap();
    fs::write(hub.cached("refs/main"), "c0ffee").unwrap();
    hub
}

#[test]
fn a_file_is_remembered_as_absent_on_the_hubs_own_word() {
    let hub = with_cached_revision("x-error-code: EntryNotFound\nx-repo-commit: c0ffee");
    run(hub.generate().env("HF_HUB_OFFLINE", "1")).assert_refused(1, "HF_HUB_OFFLINE");
    for requests in [1, 0] {
        run(&mut hub.generate()).assert_refused(1, "no config.json");
        assert_eq!(hub.requests.try_iter().count(), requests);
        assert!(hub.cached(".no_exist/c0ffee/config.json").is_file());
    }
}

#[test]
fn any_other_404_is_asked_about_again() {
    for (answer, cause) in [
        ("server: a mirror", "no config.json"),
        ("x-repo-commit: c0ffee", "no config.json"),
        ("x-error-code: EntryNotFound", "no config.json"),
        (
            "x-error-code: EntryNotFound\nx-repo-commit: ..",
            "no config.json",
        ),
        (
            "x-error-code: RevisionNotFound\nx-repo-commit: c0ffee",
            "no longer has",
        ),
        ("x-error-code: RepoNotFound", "no longer has"),
    ] {
        let hub = with_cached_revision(answer);
        for _ in 0..2 {
            run(&mut hub.generate()).assert_refused(1, cause);
            assert_eq!(hub.requests.try_iter().count(), 1, "{answer}");
        }
        assert!(!hub.cached(".no_exist").exists(), "{answer}");
    }
}

#[test]
fn a_refusal_says_what_to_do() {
    for (head, cause) in [
        ("404 Not Found", "no such model"),
        ("401 Unauthorized", "HF_TOKEN"),
        ("503 Service Unavailable", "503"),
        (
            "200 OK\nx-repo-commit: ../..\netag: b10b",
            "does not answer as the hub does",
        ),
    ] {
        let hub = Hub::serve(move |_| format!("{head}\ncontent-length: 0"));
        run(&mut hub.generate()).assert_refused(1, cause);
        assert!(!hub.cached("").exists());
    }
}
