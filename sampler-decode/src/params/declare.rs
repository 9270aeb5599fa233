//! What follows from a field's declaration: its default, its setter and its place in JSON.

/// Takes the struct with the loop's own fields, and then `sampler-host`'s list of a step's fields.
macro_rules! parameters {
    (
        $(#[$meta:meta])*
        pub struct $params:ident {
            $($(#[$doc:meta])* $name:ident: $outer:ident $(<$inner:ty>)? $(= $default:expr)?,)*
        }
        $(
            $(#[$step_doc:meta])*
            $step:ident: $step_outer:ident $(<$($step_inner:ty),+>)? {
                neutral: $_neutral:expr, range: $_range:expr, ends_greedy: $ends_greedy:ident, $($_rest:tt)*
            }
        )*
    ) => {
        $(#[$meta])*
        pub struct $params {
            $($(#[$step_doc])* pub $step: $step_outer $(<$($step_inner),+>)?,)*
            $($(#[$doc])* pub $name: $outer $(<$inner>)?,)*
        }

        impl Default for $params {
            fn default() -> Self {
                Self {
                    $($step: Default::default(),)*
                    $($name: parameters!(@default $($default)?),)*
                }
            }
        }

        /// A setter for each field, under the field's name.
        impl $params {
            $(parameters!(@setter $step $step_outer $(<$($step_inner),+>)?
                #[doc = concat!("Sets [the field](#structfield.", stringify!($step), ").")]
                #[must_use]
            );)*
            $(parameters!(@setter $name $outer $(<$inner>)?
                #[doc = concat!("Sets [the field](#structfield.", stringify!($name), ").")]
                #[must_use]
            );)*
        }

        impl $params {
            const NAMES: &[&str] = &[$(stringify!($step),)* $(stringify!($name),)*];

            /// Whether setting this field can turn greedy decoding into sampling.
            fn ends_greedy(name: &str) -> bool {
                $(name == stringify!($step) && stringify!($ends_greedy) != "Never")||*
            }

            fn unset_fields_that_end_greedy(&mut self) {
                $(if Self::ends_greedy(stringify!($step)) {
                    self.$step = Default::default();
                })*
            }

            /// The fields of a step, as they were given.
            fn step_fields(&self) -> sampler_host::SamplingParamsBuilder {
                let mut fields = sampler_host::SamplingParams::builder();
                $(fields.$step.clone_from(&self.$step);)*
                fields
            }

            /// The names of the loop's own fields that are not at their defaults.
            fn changed_own_fields(&self) -> impl Iterator<Item = &'static str> {
                let default = Self::default();
                let fields = [$((stringify!($name), self.$name != default.$name)),*];
                fields.into_iter().filter(|field| field.1).map(|field| field.0)
            }

            fn set_from_json(&mut self, name: &str, value: serde_json::Value) -> Result<()> {
                match name {
                    $(stringify!($step) => json::read(&mut self.$step, name, value),)*
                    $(stringify!($name) => json::read(&mut self.$name, name, value),)*
                    _ => Err(json::unknown_field("", name, Self::NAMES)),
                }
            }
        }

        /// Writes the object that [`from_json`](Self::from_json) reads, so it needs a format that
        /// names its fields. A `logits_processor` cannot be written, and is an error.
        impl serde::Serialize for $params {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                #[derive(serde::Serialize)]
                struct Object<'a> {
                    #[serde(flatten)]
                    step_fields: sampler_host::SamplingParamsBuilder,
                    $($name: &'a $outer $(<$inner>)?,)*
                }
                Object { step_fields: self.step_fields(), $($name: &self.$name,)* }.serialize(serializer)
            }
        }
    };

    (@default) => { Default::default() };
    (@default $default:expr) => { $default };

    (@setter $name:ident Option<$inner:ty> $(#[$meta:meta])*) => {
        $(#[$meta])*
        pub fn $name(self, value: $inner) -> Self {
            Self { $name: Some(value), ..self }
        }
    };
    (@setter $name:ident Vec<$inner:ty> $(#[$meta:meta])*) => {
        $(#[$meta])*
        pub fn $name(self, values: impl IntoIterator<Item = $inner>) -> Self {
            Self { $name: values.into_iter().collect(), ..self }
        }
    };
    (@setter $name:ident Strings $(#[$meta:meta])*) => {
        $(#[$meta])*
        pub fn $name(self, values: impl IntoIterator<Item: Into<String>>) -> Self {
            Self { $name: values.into_iter().map(Into::into).collect(), ..self }
        }
    };
    (@setter $name:ident BTreeMap<$key:ty, $value:ty> $(#[$meta:meta])*) => {
        $(#[$meta])*
        pub fn $name(self, values: impl IntoIterator<Item = ($key, $value)>) -> Self {
            Self { $name: values.into_iter().collect(), ..self }
        }
    };
    (@setter $name:ident $plain:ident $(#[$meta:meta])*) => {
        $(#[$meta])*
        pub fn $name(self, value: $plain) -> Self {
            Self { $name: value, ..self }
        }
    };
}

pub(super) use parameters;
