//! Downloads from the Hugging Face hub into the cache that its Python library keeps.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io, process};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const MAX_REDIRECTS: usize = 5;

/// Whether `name` is `model` or `owner/model`.
pub fn is_model_name(name: &str) -> bool {
    name.splitn(2, '/').all(is_plain_name)
}

/// Whether `name` is safe as one part of a path or an address.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// One revision of a model: the cached one if there is one, so that later runs need no network
/// and give the same text, and otherwise the newest.
pub struct Repository {
    /// `None` when `HF_HUB_OFFLINE` is set.
    client: Option<Client>,
    folder: PathBuf,
    commit: String,
}

impl Repository {
    pub fn open(name: &str) -> Result<Self> {
        let offline = setting("HF_HUB_OFFLINE")
            .is_some_and(|value| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase()));
        let client = (!offline).then(|| Client::new(name));
        let cache = setting("HF_HUB_CACHE")
            .map(PathBuf::from)
            .or_else(|| Some(home()?.join("hub")))
            .context("there is no home folder for the cache; set HF_HOME")?;
        let folder = cache.join(format!("models--{}", name.replace('/', "--")));

        let reference = folder.join("refs/main");
        let cached = fs::read_to_string(&reference).map(|commit| commit.trim().to_owned());
        let commit = match (cached, &client) {
            (Ok(commit), _) if is_plain_name(&commit) => commit,
            (_, None) => bail!(
                "it is not in {}, and HF_HUB_OFFLINE is set",
                cache.display()
            ),
            (_, Some(client)) => {
                let Answer::Found(config) = client.look_up("main", "config.json")? else {
                    bail!(
                        "there is no such folder, and the hub has no such model with a config.json"
                    );
                };
                create(&reference, |path| Ok(fs::write(path, &config.commit)?))?;
                config.commit
            }
        };
        Ok(Self {
            client,
            folder,
            commit,
        })
    }

    /// The cached path of `file`, downloaded if need be, or `None` if the model has no such file.
    pub fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let path = self.folder.join("snapshots").join(&self.commit).join(file);
        if path.is_file() {
            return Ok(Some(path));
        }
        let mark = |commit: &str| self.folder.join(".no_exist").join(commit).join(file);
        let Some(client) = self
            .client
            .as_ref()
            .filter(|_| !mark(&self.commit).exists())
        else {
            return Ok(None);
        };
        let remote = match client.look_up(&self.commit, file)? {
            Answer::Found(remote) => remote,
            Answer::NoFile { commit } => {
                // The mark only saves a request next time, so a read-only cache may do without it.
                let _ = create(&mark(&commit), |path| Ok(fs::write(path, "")?));
                return Ok(None);
            }
            Answer::NotFound => return Ok(None),
            Answer::NoRevision => bail!(
                "the hub no longer has its cached revision {}; to fetch the newest, remove {}",
                self.commit,
                self.folder.join("refs/main").display()
            ),
        };
        let blob = self.folder.join("blobs").join(&remote.etag);
        if !blob.is_file() {
            create(&blob, |path| client.download(&remote.url, file, path))?;
        }
        create(&path, |path| Ok(link(&blob, &remote.etag, path)?))?;
        Ok(Some(path))
    }

    /// Whether a file that is not in the cache goes unsought.
    pub fn is_offline(&self) -> bool {
        self.client.is_none()
    }
}

/// What the hub says of a file. Python reads the same cache, and trusts a mark of absence for good.
enum Answer {
    Found(RemoteFile),
    /// The hub's own word that `commit` has no such file. Only this may be remembered.
    NoFile {
        commit: String,
    },
    /// The model or the revision is gone.
    NoRevision,
    /// Any other 404, as from a mirror or a proxy. It may not last.
    NotFound,
}

struct RemoteFile {
    url: String,
    commit: String,
    etag: String,
}

struct Client {
    agent: Agent,
    endpoint: String,
    model: String,
    token: Option<String>,
}

impl Client {
    fn new(model: &str) -> Self {
        // This fails only if a provider is installed already, which serves as well.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum ciphers, but is far quicker to build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let seconds = setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|value| value.parse().ok());
        let timeout = Some(Duration::from_secs(
            seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        ));
        let agent = Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .root_certs(RootCerts::PlatformVerifier)
                    .build(),
            )
            .http_status_as_error(false)
            // Weights come from other hosts, which must not see the token.
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .build()
            .new_agent();
        let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        let token = setting("HF_TOKEN").or_else(|| fs::read_to_string(home()?.join("token")).ok());
        Self {
            agent,
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            model: model.to_owned(),
            token,
        }
    }

    fn look_up(&self, revision: &str, file: &str) -> Result<Answer> {
        let mut url = format!("{}/{}/resolve/{revision}/{file}", self.endpoint, self.model);
        // Only the hub's own answer names the commit, so redirects to its storage are not followed.
        for _ in 0..MAX_REDIRECTS {
            let request = self
                .authorise(self.agent.head(&url))
                .config()
                .max_redirects(0)
                .build();
            let response = request
                .call()
                .with_context(|| format!("cannot reach {}", self.endpoint))?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            if response.status() == StatusCode::NOT_FOUND {
                return Ok(match (header("x-error-code"), header("x-repo-commit")) {
                    (Some("EntryNotFound"), Some(commit)) if is_plain_name(commit) => {
                        Answer::NoFile {
                            commit: commit.to_owned(),
                        }
                    }
                    (Some("RepoNotFound" | "RevisionNotFound"), _) => Answer::NoRevision,
                    _ => Answer::NotFound,
                });
            }
            check_status(&response, file)?;
            if let Some(moved) = header("location").filter(|location| location.starts_with('/')) {
                url = format!("{}{moved}", self.endpoint);
                continue;
            }
            let name = |value: Option<&str>| {
                let name = value
                    .unwrap_or_default()
                    .trim_start_matches("W/")
                    .trim_matches('"');
                ensure!(
                    is_plain_name(name),
                    "{} does not answer as the hub does",
                    self.endpoint
                );
                Ok(name.to_owned())
            };
            let commit = name(header("x-repo-commit"))?;
            let etag = name(header("x-linked-etag").or(header("etag")))?;
            return Ok(Answer::Found(RemoteFile { url, commit, etag }));
        }
        bail!("the hub redirects {file} too many times")
    }

    fn download(&self, url: &str, file: &str, path: &Path) -> Result<()> {
        let failed = || format!("cannot download {file}");
        let response = self
            .authorise(self.agent.get(url))
            .call()
            .with_context(failed)?;
        check_status(&response, file)?;
        let body = response.into_body();
        let style = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";
        let progress = body
            .content_length()
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(ProgressStyle::with_template(style)?)
            .with_message(file.to_owned())
            .with_finish(ProgressFinish::AndClear);
        let mut saved = fs::File::create(path)?;
        io::copy(&mut progress.wrap_read(body.into_reader()), &mut saved).with_context(failed)?;
        Ok(saved.sync_all()?)
    }

    fn authorise<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {}", token.trim())),
            None => request,
        }
    }
}

fn check_status(response: &Response<Body>, file: &str) -> Result<()> {
    match response.status() {
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => bail!(
            "the hub refuses {file} ({status}): the model does not exist, \
             or it is private or gated and needs HF_TOKEN"
        ),
        status if status.is_success() || status.is_redirection() => Ok(()),
        status => bail!("the hub answers {status} for {file}"),
    }
}

/// Makes `path` whole or not at all, so that a broken download or a second process does no harm.
fn create(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let failed = || format!("cannot write {}", path.display());
    fs::create_dir_all(path.parent().unwrap_or(path)).with_context(failed)?;
    let partial = path.with_added_extension(format!("{}.incomplete", process::id()));
    let result = write(&partial).and_then(|()| fs::rename(&partial, path).with_context(failed));
    if result.is_err() {
        let _ = fs::remove_file(&partial);
    }
    result
}

#[cfg(unix)]
fn link(_blob: &Path, etag: &str, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(Path::new("../../blobs").join(etag), path)
}

/// Symbolic links need a privilege on Windows.
#[cfg(not(unix))]
fn link(blob: &Path, _etag: &str, path: &Path) -> io::Result<()> {
    fs::hard_link(blob, path).or_else(|_| fs::copy(blob, path).map(drop))
}

fn home() -> Option<PathBuf> {
    setting("HF_HOME").map(PathBuf::from).or_else(|| {
        let caches = setting("XDG_CACHE_HOME").map(PathBuf::from);
        Some(
            caches
                .or_else(|| Some(env::home_dir()?.join(".cache")))?
                .join("huggingface"),
        )
    })
}

fn setting(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.is_empty())
}
