//! The functions' names, and the versions that have them.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::version::Version;
use crate::stack::template::derived::Derived;
use crate::stack::template::yaql::Parsed;
use crate::text::worded_enum;

worded_enum! {
    /// A function of HOT that is not a reference, for [`Expr::call`](crate::Expr::call). It prints as HOT
    /// spells it.
    #[non_exhaustive]
    Function, "function" {
        /// `{template, params}`: the text with each key replaced, the longest first.
        StrReplace = "str_replace",
        /// The same, and every key must be used.
        StrReplaceStrict = "str_replace_strict",
        /// The same again, and no value may be null or empty.
        StrReplaceVstrict = "str_replace_vstrict",
        /// `[delimiter, list…]`: the items as one text.
        ListJoin = "list_join",
        /// `[delimiter, text]`: the pieces. With an index too, one of them.
        StrSplit = "str_split",
        /// `[list…]`: all their items.
        ListConcat = "list_concat",
        /// The same, with only the first of equal items.
        ListConcatUnique = "list_concat_unique",
        /// `[map…]`: all their entries. The later value wins.
        MapMerge = "map_merge",
        /// `[map, {keys, values}]`: the map with some keys or values exchanged.
        MapReplace = "map_replace",
        /// `[values, list]`: the list without those.
        Filter = "filter",
        /// `[value, list]`, or two strings: whether the second has the first.
        Contains = "contains",
        /// `{for_each, template}`: a copy of the template for each combination of the variables or, with
        /// `permutations: false`, for each place in their lists.
        Repeat = "repeat",
        /// `[algorithm, text]`: its MD5, SHA-1 or SHA-2 digest in hex.
        Digest = "digest",
        /// `{scheme, username, password, host, port, path, query, fragment}`, all optional: a URL.
        MakeUrl = "make_url",
        /// `{expression, data}`: the result of a query in yaql, to which the data is `$.data`.
        Yaql = "yaql",
        /// A name: the text of that [file](crate::StackSpec::file).
        GetFile = "get_file",
        /// `metadata`, `update_policy` or `deletion_policy`: that of the resource which owns this stack.
        ResourceFacade = "resource_facade",
        /// `[delimiter, list]` of strings.
        FnJoin = "Fn::Join",
        /// `[delimiter, text]`.
        FnSplit = "Fn::Split",
        /// `[params, template]`.
        FnReplace = "Fn::Replace",
        /// A string, which it gives back unencoded.
        FnBase64 = "Fn::Base64",
        /// `[key's name, value's name, list]`: a map from items such as `.member.0.Name=a`.
        FnMemberListToMap = "Fn::MemberListToMap",
        /// `[index or key, collection]`: that item, or `""`.
        FnSelect = "Fn::Select",
        /// `Metadata`, `UpdatePolicy` or `DeletionPolicy`.
        FnResourceFacade = "Fn::ResourceFacade",
    }
}

impl Function {
    pub(crate) fn versions(self) -> RangeInclusive<Version> {
        let since = match self {
            Self::StrReplace | Self::ListJoin | Self::GetFile | Self::ResourceFacade => {
                Version::FIRST
            }
            Self::Repeat | Self::Digest => Version::KILO,
            Self::StrSplit => Version::LIBERTY,
            Self::MapMerge => Version::MITAKA,
            Self::MapReplace | Self::Yaql => Version::NEWTON,
            Self::Filter | Self::StrReplaceStrict => Version::OCATA,
            Self::StrReplaceVstrict
            | Self::MakeUrl
            | Self::ListConcat
            | Self::ListConcatUnique
            | Self::Contains => Version::PIKE,
            Self::FnSelect => return Version::FIRST..=Version::KILO,
            _ => return Version::FIRST..=Version::FIRST,
        };
        since..=Version::NEWEST
    }

    /// Whether its whole argument may be the result of another function.
    pub(crate) fn takes_result(self) -> bool {
        use Function::*;
        !matches!(
            self,
            StrReplace
                | StrReplaceStrict
                | StrReplaceVstrict
                | ListJoin
                | Repeat
                | Filter
                | Contains
                | FnJoin
                | FnSplit
                | FnReplace
                | FnMemberListToMap
                | FnSelect
        )
    }
}

/// A function as one version has it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) function: Function,
    pub(crate) version: Version,
    /// Only a call of `yaql` has this. One that was read from a stored row parses its expression each time.
    #[serde(skip)]
    pub(super) parsed: Derived<Option<Parsed>>,
}

impl Call {
    pub(crate) fn new(function: Function, version: Version) -> Self {
        let parsed = (function == Function::Yaql).then(Parsed::default).into();
        Self {
            function,
            version,
            parsed,
        }
    }
}

impl From<Function> for Call {
    fn from(function: Function) -> Self {
        Self::new(function, *function.versions().end())
    }
}
