//! `make_url`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::arguments::{CallResult, concatenated, map, scanned, text, wrong, wrong_type};
use super::rendering::rendered;
use crate::stack::data::Data;
use crate::stack::template::footprint::Budget;

const RESERVED: AsciiSet = NON_ALPHANUMERIC
    .remove(b'_')
    .remove(b'.')
    .remove(b'-')
    .remove(b'~');
const IN_PATH: &AsciiSet = &RESERVED.remove(b'/');
const IN_HOST: &AsciiSet = &RESERVED.remove(b':');

const KEYS: [&str; 8] = [
    "scheme", "username", "password", "host", "path", "fragment", "port", "query",
];

/// The schemes after which Python writes `//` even with no host.
const WITH_AUTHORITY: &str = "file ftp git git+ssh gopher http https imap itms-services mms nfs nntp prospero \
    rsync rtsp rtsps rtspu sftp shttp snews svn svn+ssh telnet wais ws wss";

pub(super) fn make_url(argument: &Data, budget: &mut Budget) -> CallResult {
    const MUST: &str =
        "be given a map of scheme, username, password, host, port, path, query and fragment";
    if map(argument, MUST)?
        .written_entries()
        .any(|(key, _)| !KEYS.contains(&key.as_str()))
    {
        return Err(wrong(MUST));
    }
    let port = argument.get("port").map(|port| {
        let number = port
            .as_text()
            .and_then(|text| text.trim().parse::<u16>().ok())
            .filter(|number| *number > 0);
        number.ok_or_else(|| wrong_type(port, "be given a port from 1 to 65535"))
    });
    let port = port.transpose()?;
    // Percent-encoding makes a text at most three times longer.
    let bytes = scanned(argument, budget)?.size().bytes;
    budget.spend(bytes.saturating_mul(3))?;
    let part = |key| {
        argument.get(key).map_or(Ok(""), |value| {
            text(value, "be given strings as its parts").map(|text| text.as_str())
        })
    };
    let encoded = |key, set| part(key).map(|text| utf8_percent_encode(text, set).to_string());
    let after = |mark: &str, text: String| {
        if text.is_empty() {
            text
        } else {
            format!("{mark}{text}")
        }
    };

    let scheme = part("scheme")?;
    if scheme.contains(':') {
        return Err(wrong("be given a scheme without `:`"));
    }
    let login = encoded("username", &RESERVED)? + &after(":", encoded("password", &RESERVED)?);
    let host = part("host")?;
    let host = host
        .strip_prefix('[')
        .and_then(|inner| inner.strip_suffix(']'))
        .unwrap_or(host);
    let host = utf8_percent_encode(host, IN_HOST).to_string();
    let authority = [
        if login.is_empty() { login } else { login + "@" },
        if host.contains(':') {
            format!("[{host}]")
        } else {
            host
        },
        port.map(|port| format!(":{port}")).unwrap_or_default(),
    ]
    .concat();
    let path = encoded("path", IN_PATH)?;
    let has_slashes = !authority.is_empty()
        || WITH_AUTHORITY.split(' ').any(|known| known == scheme)
        || path.starts_with("//");
    let parts = [
        scheme,
        if scheme.is_empty() { "" } else { ":" },
        if has_slashes { "//" } else { "" },
        &authority,
        if has_slashes && !path.is_empty() && !path.starts_with('/') {
            "/"
        } else {
            ""
        },
        &path,
        &after(
            "?",
            argument
                .get("query")
                .map_or(Ok(String::new()), |fields| query(fields, budget))?,
        ),
        &after("#", encoded("fragment", IN_PATH)?),
    ];
    concatenated(parts.into_iter(), budget)
}

fn query(fields: &Data, budget: &mut Budget) -> CallResult<String> {
    let encoded = |text: &str| {
        utf8_percent_encode(text, IN_PATH)
            .to_string()
            .replace("%20", "+")
    };
    let pairs = map(fields, "be given a map as its query")?
        .written_entries()
        .map(|(key, value)| {
            Ok(format!(
                "{}={}",
                encoded(key),
                encoded(&rendered(value, true, budget)?)
            ))
        });
    Ok(pairs.collect::<CallResult<Vec<_>>>()?.join("&"))
}
