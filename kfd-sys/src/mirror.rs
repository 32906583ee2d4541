//! Declares Rust twins of C structs and constants. One declaration gives the Rust item, its
//! compile-time layout assertions, and the facts that a C compiler checks against the real header.

/// A C constant expression, and the value that this crate believes it has.
#[derive(Clone, Copy, Debug)]
pub struct Fact {
    /// For example `offsetof(struct kfd_event_data, event_id)`.
    pub expression: &'static str,
    /// The expected value.
    pub value: i64,
}

macro_rules! c_field_name {
    ($field:ident) => {
        stringify!($field)
    };
    ($field:ident $c_name:literal) => {
        $c_name
    };
}

/// Each field is `offset name: type`, with `as "c_name"` where C calls it something else.
macro_rules! c_structs {
    (plain $($rest:tt)*) => {
        $crate::mirror::c_structs! {
            @ STRUCTS #[derive(Clone, Copy, Default, PartialEq, Eq, zerocopy::IntoBytes, zerocopy::Immutable)]
            $($rest)*
        }
    };
    (shared $($rest:tt)*) => {
        $crate::mirror::c_structs! { @ SHARED_STRUCTS #[derive(Default)] $($rest)* }
    };
    (@ $list:ident #[$derive:meta] $(
        $(#[$attribute:meta])*
        $name:ident = $c_type:literal, $size:literal {
            $($offset:literal $field:ident $(as $c_name:literal)?: $type:ty,)*
        }
    )*) => {
        $(
            #[doc = concat!("`", $c_type, "`.")]
            $(#[$attribute])*
            #[repr(C)]
            #[derive(Debug, zerocopy::FromBytes, zerocopy::KnownLayout)]
            #[$derive]
            #[allow(missing_docs, reason = "the fields are the C header's")]
            pub struct $name {
                $(pub $field: $type,)*
            }

            const _: () = {
                assert!(size_of::<$name>() == $size);
                $(assert!(std::mem::offset_of!($name, $field) == $offset);)*
            };
        )*

        pub(crate) const $list: &[$crate::mirror::Fact] = &[$(
            $crate::mirror::Fact { expression: concat!("sizeof(", $c_type, ")"), value: $size },
            $crate::mirror::Fact {
                expression: concat!("_Alignof(", $c_type, ")"),
                value: align_of::<$name>() as i64,
            },
            $($crate::mirror::Fact {
                expression: concat!(
                    "offsetof(", $c_type, ", ", $crate::mirror::c_field_name!($field $($c_name)?), ")"
                ),
                value: $offset,
            },)*
        )*];
    };
}

/// Each group is a module of constants whose C names share a prefix.
macro_rules! c_constants {
    ($(
        $(#[$attribute:meta])*
        $module:ident: $type:ty = $prefix:literal { $($name:ident = $value:expr,)* }
    )*) => {
        $(
            $(#[$attribute])*
            pub mod $module {
                $(
                    #[doc = concat!("`", $prefix, stringify!($name), "`.")]
                    pub const $name: $type = $value;
                )*
            }
        )*

        pub(crate) const CONSTANTS: &[$crate::mirror::Fact] = &[$($(
            $crate::mirror::Fact {
                expression: concat!("(", stringify!($type), ")(", $prefix, stringify!($name), ")"),
                value: $module::$name as i64,
            },
        )*)*];
    };
}

/// Each group is a type of flags whose C names share a prefix. It has the layout of its integer, and
/// keeps bits that it does not name, since the kernel may know more of them.
macro_rules! c_flags {
    ($(
        $(#[$attribute:meta])*
        $flags:ident: $type:ty = $prefix:literal { $($name:ident = $value:expr,)* }
    )*) => {
        $(
            $(#[$attribute])*
            #[repr(transparent)]
            #[derive(Clone, Copy, Default, PartialEq, Eq)]
            #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable, zerocopy::KnownLayout)]
            pub struct $flags($type);

            bitflags::bitflags! {
                impl $flags: $type {
                    $(
                        #[doc = concat!("`", $prefix, stringify!($name), "`.")]
                        const $name = $value;
                    )*
                    const _ = !0;
                }
            }

            /// As a number, so that a logged call reads like the kernel's own trace.
            impl std::fmt::Debug for $flags {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    self.0.fmt(f)
                }
            }
        )*

        pub(crate) const FLAGS: &[$crate::mirror::Fact] = &[$($(
            $crate::mirror::Fact {
                expression: concat!("(", stringify!($type), ")(", $prefix, stringify!($name), ")"),
                value: $flags::$name.bits() as i64,
            },
        )*)*];
    };
}

/// Each line is `C_NAME = direction(number) ArgumentType`.
macro_rules! c_ioctls {
    ($kind:literal, $prefix:literal; $($name:ident = $direction:ident($number:literal) $type:ty,)*) => {
        $(
            impl $crate::ioctl::Ioctl for $type {
                const NAME: &'static str = stringify!($name);
                const REQUEST: u32 = $crate::ioctl::$direction::<$type>($kind, $number);
            }
        )*

        pub(crate) const IOCTLS: &[$crate::mirror::Fact] = &[$(
            $crate::mirror::Fact {
                expression: concat!($prefix, stringify!($name)),
                value: <$type as $crate::ioctl::Ioctl>::REQUEST as i64,
            },
        )*];
    };
}

pub(crate) use {c_constants, c_field_name, c_flags, c_ioctls, c_structs};
