//! A model's files, whether they lie in a folder or on the Hugging Face hub.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

use super::hub::{self, Repository};
use crate::json_text;

/// Where a model's files come from.
pub enum ModelFiles {
    Folder(PathBuf),
    Hub(Repository),
}

impl ModelFiles {
    /// Opens the folder `name` if there is one, and the hub's model of that name otherwise.
    pub fn open(name: &str) -> Result<Self> {
        let path = Path::new(name);
        if path.is_dir() {
            return Ok(Self::Folder(path.to_owned()));
        }
        ensure!(
            !path.exists(),
            "it is a file; name the folder with config.json and safetensors weights"
        );
        ensure!(hub::is_model_name(name), "there is no such folder");
        Repository::open(name).map(Self::Hub)
    }

    /// The local path of `file`, or `None` if the model has no such file.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        // Shards are named by the model's index, which must not lead outside its folder.
        ensure!(
            hub::is_plain_name(file),
            "{file:?} is not a plain file name"
        );
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.is_file())),
            Self::Hub(repository) => repository.fetch(file),
        }
    }

    /// The local path of a file that the model must have.
    pub fn require(&self, file: &str) -> Result<PathBuf> {
        match self.find(file)? {
            Some(path) => Ok(path),
            None => bail!("it has no {file}"),
        }
    }

    /// Whether a file that the model has may be missing here.
    pub fn is_offline(&self) -> bool {
        matches!(self, Self::Hub(repository) if repository.is_offline())
    }

    /// Parses `file`, if the model has it.
    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        let parse = |path| -> Result<T> {
            Ok(serde_json::from_str(&json_text::standardise(&fs::read(
                path,
            )?)?)?)
        };
        self.find(file)?
            .map(parse)
            .transpose()
            .with_context(|| format!("cannot read {file}"))
    }
}
