//! The hook tools. Each tool is a link to this executable, which sends one request to the host and
//! prints the answer.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use orchstate::fleet::{Reply, Tool};

use crate::Result;

/// The variable with the path of the socket on which the host serves this hook.
pub const SOCKET: &str = "ORCHSTATE_SOCKET";
/// The variable with the path of the file that collects the hook's standard error and its log.
pub const LOG: &str = "ORCHSTATE_LOG";
/// The variable with the time on the host's clock, from which a secret's expiry counts.
pub const NOW: &str = "ORCHSTATE_NOW";

/// The host's answer: a reply, or the text of a refusal.
pub type Answer = std::result::Result<Reply, String>;

/// Returns the names of the library's tools, and of two tools that the host implements itself.
pub fn names() -> impl Iterator<Item = &'static str> {
    (Tool::NAMES.iter().copied()).chain(["juju-log", "storage-list"])
}

/// Returns the tool's name if this process was started under the name of a tool.
pub fn called_as() -> Option<&'static str> {
    let program = PathBuf::from(env::args_os().next()?);
    names().find(|name| program.ends_with(name))
}

pub fn run(name: &str) -> Result {
    let arguments = env::args_os().skip(1).map(|word| word.into_string());
    let arguments: Vec<_> = (arguments.collect::<std::result::Result<_, _>>())
        .map_err(|_| "an argument is not valid UTF-8")?;
    let printed = match name {
        "juju-log" => return log(&arguments),
        "storage-list" if arguments.iter().any(|word| word.ends_with("json")) => "[]\n".into(),
        "storage-list" => String::new(),
        _ => {
            let (tool, format) = Tool::parse(name, arguments, env::var(NOW)?.parse()?, read)?;
            ask_host(&tool)??.printed(format)
        }
    };
    Ok(io::stdout().write_all(printed.as_bytes())?)
}

fn read(path: &str) -> io::Result<String> {
    match path {
        "-" => io::read_to_string(io::stdin()),
        _ => fs::read_to_string(path),
    }
}

fn ask_host(tool: &Tool) -> Result<Answer> {
    let mut stream = UnixStream::connect(env::var(SOCKET)?)?;
    stream.write_all(&serde_json::to_vec(tool)?)?;
    stream.shutdown(Shutdown::Write)?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    Ok(serde_json::from_slice(&answer)?)
}

/// Adds a message to the hook's log, which is where `ops` puts a traceback. Debugging messages are
/// dropped.
fn log(arguments: &[String]) -> Result {
    let is_debug = |word: &String| word == "DEBUG" || word == "--debug";
    if let (Some(message), false) = (arguments.last(), arguments.iter().any(is_debug)) {
        let mut file = File::options().append(true).open(env::var(LOG)?)?;
        writeln!(file, "{message}")?;
    }
    Ok(())
}
