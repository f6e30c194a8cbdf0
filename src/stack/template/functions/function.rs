//! The functions' names, and the versions that have them.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::version::Version;
use crate::stack::template::derived::Derived;
use crate::stack::template::yaql::ExpressionCache;
use crate::text::worded_enum;

worded_enum! {
    /// A function of HOT that is not a reference, for [`Expr::call`](crate::Expr::call). It prints
    /// as HOT spells it.
    #[non_exhaustive]
    Function, "function" {
        /// `{template, params}`: the text with each key replaced, the longest first.
        StrReplace = "str_replace",
        /// Like `str_replace`, but every key must occur in the template.
        StrReplaceStrict = "str_replace_strict",
        /// Like `str_replace_strict`, but no value may be null or empty.
        StrReplaceVstrict = "str_replace_vstrict",
        /// `[delimiter, list…]`: the items of the lists, joined into one string.
        ListJoin = "list_join",
        /// `[delimiter, text]`: the pieces of the text. An index as a third item selects one piece.
        StrSplit = "str_split",
        /// `[list…]`: the lists, concatenated.
        ListConcat = "list_concat",
        /// Like `list_concat`, but without duplicates. The first occurrence is kept.
        ListConcatUnique = "list_concat_unique",
        /// `[map…]`: the maps, merged. For a repeated key, the later value wins.
        MapMerge = "map_merge",
        /// `[map, {keys, values}]`: the map with some keys or values exchanged.
        MapReplace = "map_replace",
        /// `[values, list]`: the list without any of the values.
        Filter = "filter",
        /// `[value, list]`, or two strings: whether the second contains the first.
        Contains = "contains",
        /// `{for_each, template}`: a copy of the template for each combination of the variables.
        /// With `permutations: false`, the variables' lists are zipped instead.
        Repeat = "repeat",
        /// `[algorithm, text]`: its MD5, SHA-1 or SHA-2 digest in hex.
        Digest = "digest",
        /// `{scheme, username, password, host, port, path, query, fragment}`, all optional: a URL.
        MakeUrl = "make_url",
        /// `{expression, data}`: the result of a yaql query, in which `$.data` is the data.
        Yaql = "yaql",
        /// A name: the text of that [file](crate::StackSpec::file).
        GetFile = "get_file",
        /// `metadata`, `update_policy` or `deletion_policy`: that setting of the resource which
        /// owns this stack.
        ResourceFacade = "resource_facade",
        /// `[delimiter, list]`: the strings of the list, joined.
        FnJoin = "Fn::Join",
        /// `[delimiter, text]`: the pieces of the text.
        FnSplit = "Fn::Split",
        /// `[params, template]`: the text with each key replaced.
        FnReplace = "Fn::Replace",
        /// A string, which is returned unchanged and not encoded.
        FnBase64 = "Fn::Base64",
        /// `[key's name, value's name, list]`: a map from items such as `.member.0.Name=a`.
        FnMemberListToMap = "Fn::MemberListToMap",
        /// `[index or key, collection]`: that item, or `""`.
        FnSelect = "Fn::Select",
        /// `Metadata`, `UpdatePolicy` or `DeletionPolicy`: the older spelling of `resource_facade`.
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

    /// Whether the function's whole argument may be the result of another function.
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

/// A function together with the HOT version whose rules it follows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) function: Function,
    pub(crate) version: Version,
    /// Caches the parsed expression of a `yaql` call. A call decoded from a stored row has no
    /// cache, and parses its expression each time.
    #[serde(skip)]
    pub(super) parsed: Derived<Option<ExpressionCache>>,
}

impl Call {
    pub(crate) fn new(function: Function, version: Version) -> Self {
        let parsed = (function == Function::Yaql)
            .then(ExpressionCache::default)
            .into();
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
