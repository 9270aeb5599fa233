//! The parts of a schema that its grammar leaves out.

use std::fmt;

use serde::Serialize;

/// A keyword of a JSON schema that an output may break, since no grammar can express it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unenforced {
    /// The keyword, such as `uniqueItems`.
    pub keyword: String,
    /// The schema that holds it, as a JSON pointer such as `#/properties/tags`.
    pub path: String,
}

impl fmt::Display for Unenforced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keyword, path) = (self.keyword.escape_debug(), self.path.escape_debug());
        write!(f, "`{keyword}` at {path} is not enforced")
    }
}
