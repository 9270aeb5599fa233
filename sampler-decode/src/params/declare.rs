//! Declares each parameter once, for its field, its default, its setter and its JSON name.

macro_rules! parameters {
    (
        $(#[$meta:meta])*
        pub struct $params:ident {
            $($(#[$doc:meta])* $name:ident: $outer:ident $(<$inner:ty>)? $(= $default:expr)?,)*
        }
    ) => {
        $(#[$meta])*
        pub struct $params {
            $($(#[$doc])* pub $name: $outer $(<$inner>)?,)*
        }

        impl Default for $params {
            fn default() -> Self {
                Self { $($name: parameters!(@default $($default)?),)* }
            }
        }

        /// A setter for each field, under the field's name.
        impl $params {
            $(parameters!(@setter $name $outer $(<$inner>)?
                #[doc = concat!("Sets [the field](#structfield.", stringify!($name), ").")]
                #[must_use]
            );)*
        }

        impl $params {
            /// The names of the fields that are not at their defaults.
            fn changed_fields(&self) -> impl Iterator<Item = &'static str> {
                let default = Self::default();
                let fields = [$((stringify!($name), self.$name != default.$name)),*];
                fields.into_iter().filter(|field| field.1).map(|field| field.0)
            }

            fn set_from_json(&mut self, name: &str, value: serde_json::Value) -> Result<()> {
                match name {
                    $(stringify!($name) => json::read(&mut self.$name, name, value),)*
                    _ => Err(json::unknown_field("", name, &[$(stringify!($name)),*])),
                }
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
    (@setter $name:ident Biases $(#[$meta:meta])*) => {
        $(#[$meta])*
        pub fn $name(self, values: impl IntoIterator<Item = (u32, f32)>) -> Self {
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
