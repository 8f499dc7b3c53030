//! What a build asks for beyond its input. All of it is part of every key.

use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::Sanitizers;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub level: Level,
    pub emit: Emit,
    pub function_sections: bool,
    pub data_sections: bool,
    /// The CPU for functions that name none.
    pub cpu: Option<String>,
    /// What to add to that CPU or take from it, such as `+avx2,-fma`.
    pub features: Option<String>,
    /// `None` is position-independent, except under the kernel code model.
    pub relocation: Option<Relocation>,
    /// This and the next two follow the level, as in clang, when `None`.
    pub vectorize_loops: Option<bool>,
    pub vectorize_slp: Option<bool>,
    pub unroll_loops: Option<bool>,
    /// Fuse a multiplication and an addition wherever they meet, as under `-ffp-contract=fast`.
    pub fuse_floating_point: bool,
    /// Reach thread-local variables through descriptors, as under `-mtls-dialect=gnu2`.
    pub tls_descriptors: bool,
    pub gvn: Gvn,
    /// Restructure the divergent regions of GPU functions, after all other passes.
    pub structurize: bool,
    pub polly: bool,
    /// Each as [`polly_option`](crate::polly_option) returns it.
    pub polly_options: Vec<String>,
    /// A pipeline in `opt`'s syntax, to run instead of the level's.
    pub passes: Option<String>,
    /// Optimize only as far as `clang -flto -c` does, and write [`Emit::Bitcode`] for the linker's LTO. Only the
    /// launcher sets it, so it is in no watch's JSON, which older releases must be able to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prelink: Option<Lto>,
    /// Run the pipeline of full LTO, for inputs that have been through a pre-link one. It is in no watch's JSON either.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub postlink: bool,
    /// Drop the inputs' debug info, since the linker will. Only `optd cargo` sets it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strip_debug_info: bool,
    /// Leave a large function's only call in place where inlining it gains least. Only `optd cargo` sets it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_large_apart: bool,
    /// The major release of the clang that wrote the IR, if the output must keep to that one's ABI. This and the next seven
    /// are the launcher's too.
    #[serde(skip)]
    pub older_clang: Option<u32>,
    /// In bytes, as under `-falign-loops`. 0 leaves it to the target.
    #[serde(skip)]
    pub loop_alignment: u32,
    /// Write no `.llvm_addrsig`.
    #[serde(skip)]
    pub omit_address_table: bool,
    #[serde(skip)]
    pub split_dwarf: Option<SplitDwarf>,
    /// With zlib, as under `-gz`.
    #[serde(skip)]
    pub compress_debug_sections: bool,
    #[serde(skip)]
    pub tune_for_lldb: bool,
    /// The kind of profile whose counts the input carries.
    #[serde(skip)]
    pub profile: Option<Profile>,
    /// `None` leaves it to the marks in the IR, and a module with such marks is compiled whole.
    #[serde(skip)]
    pub sanitizers: Option<Sanitizers>,
    /// Evaluate no constructor, since another input's may come first. Only reading sets it.
    #[serde(skip)]
    pub keep_constructors: bool,
    /// In an object, emit equal static functions and equal literals once.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merge_functions: bool,
}

/// Where the `.dwo` sections go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum SplitDwarf {
    /// Into a second output.
    Apart,
    /// Into the object, for the linker to leave there.
    Single,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Profile {
    /// From `-fprofile-instr-generate`. The front end has read it.
    FrontEnd,
    /// From `-fprofile-generate`. [`ApplyProfile`](crate::job::ApplyProfile) has read it.
    Ir,
}

/// Declares an enum that the command line, the config file and JSON all spell the same way.
macro_rules! spelled {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant),+
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of {}", [$($text),+].join(", "))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str(match self { $(Self::$variant => $text),+ })
            }
        }
    };
}

spelled! {
    #[derive(Default)]
    Level { O0 = "0", O1 = "1", #[default] O2 = "2", O3 = "3", Os = "s", Oz = "z" }
}

spelled! {
    #[derive(Default)]
    Emit { #[default] Object = "obj", Assembly = "asm", Bitcode = "bc", Text = "ll" }
}

spelled! {
    #[derive(Default)]
    Gvn { #[default] Classic = "classic", New = "new" }
}

spelled! {
    Relocation { Pic = "pic", Static = "static" }
}

spelled! {
    Lto { Full = "full", Thin = "thin" }
}

impl Level {
    pub fn runs_gvn(self) -> bool {
        !matches!(self, Self::O0 | Self::O1)
    }

    pub fn runs_polly(self) -> bool {
        matches!(self, Self::O1 | Self::O2 | Self::O3)
    }
}

impl Emit {
    /// Whether the output is IR, so that no code is generated.
    pub fn is_ir(self) -> bool {
        matches!(self, Self::Bitcode | Self::Text)
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Object => "o",
            Self::Assembly => "s",
            Self::Bitcode => "bc",
            Self::Text => "ll",
        }
    }
}
