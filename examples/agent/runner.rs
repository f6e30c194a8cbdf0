//! Running one hook as a process, and serving its tools until it exits.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::{env, thread};

use orchstate::fleet::HookContext;
use orchstate::{State, Timestamp};
use tempfile::TempDir;

use crate::{Result, charm_folder, tool};

const PYTHON: &str = "ORCHSTATE_PYTHON";

/// Runs hooks. The runner owns a temporary folder, which holds the tools and each unit's copy of
/// its charm.
pub struct Runner {
    folder: TempDir,
    python: PathBuf,
    /// How many hooks have been started. Each hook has its own socket, so that a process which one
    /// hook leaves behind cannot act for the next hook.
    started: u64,
}

impl Runner {
    pub fn new() -> Result<Self> {
        let python = python_with_ops()?;
        let private = Permissions::from_mode(0o700);
        let folder = (tempfile::Builder::new().permissions(private.clone())).tempdir()?;
        let tools = folder.path().join("tools");
        fs::create_dir(&tools)?;
        for name in tool::names() {
            symlink(env::current_exe()?, tools.join(name))?;
        }
        // Charms call `python3`. This is a script because a link would lose the interpreter's
        // virtual environment.
        let script = format!("#!/bin/sh\nexec \"${PYTHON}\" \"$@\"\n");
        fs::write(tools.join("python3"), script)?;
        fs::set_permissions(tools.join("python3"), private)?;
        Ok(Self {
            folder,
            python,
            started: 0,
        })
    }

    /// Runs the context's hook with the charm in `source`. The error says why the hook has failed.
    pub fn run(
        &mut self,
        state: &State,
        context: &mut HookContext,
        source: &Path,
        now: Timestamp,
    ) -> Result {
        let root = self.folder.path();
        let charm = root.join(format!("unit-{}", context.hook().unit()).replace('/', "-"));
        if !charm.exists() {
            charm_folder::install(source, &charm, &self.python)?;
        }
        let hook_path = &context.environment()["JUJU_DISPATCH_PATH"];
        let Some(mut command) = charm_folder::command(&charm, hook_path, &self.python)? else {
            return Ok(());
        };

        self.started += 1;
        let [socket, log] =
            ["socket", "log"].map(|kind| root.join(format!("{}.{kind}", self.started)));
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = [root.join("tools")]
            .into_iter()
            .chain(env::split_paths(&inherited));
        command
            .current_dir(&charm)
            .envs(context.environment())
            .envs([("JUJU_CHARM_DIR", &charm), ("CHARM_DIR", &charm)])
            .env("JUJU_MODEL_NAME", "example")
            .env("PATH", env::join_paths(path)?)
            .envs([
                (PYTHON, &self.python),
                (tool::SOCKET, &socket),
                (tool::LOG, &log),
            ])
            .env(tool::NOW, now.to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::options().create(true).append(true).open(&log)?);

        let status = run_and_serve(command, &socket, |request| {
            let tool = serde_json::from_slice(request).map_err(|error| error.to_string())?;
            (state.transact(|tx| tx.use_tool(context, tool))).map_err(|error| error.to_string())
        })?;
        match status.success() {
            true => Ok(()),
            false => Err(format!("{status}\n{}", last_lines(&log, 12)?).into()),
        }
    }
}

/// Starts a process, and answers one request on each connection to `socket` until that process
/// exits.
fn run_and_serve(
    mut command: Command,
    socket: &Path,
    mut answer: impl FnMut(&[u8]) -> tool::Answer,
) -> Result<ExitStatus> {
    let listener = UnixListener::bind(socket)?;
    let mut child = (command.spawn())
        .map_err(|error| format!("{}: {error}", command.get_program().display()))?;
    let (exited, exit) = mpsc::channel();
    let socket = socket.to_owned();
    thread::spawn(move || {
        let _ = exited.send(child.wait());
        // This connection only wakes the loop below.
        let _ = UnixStream::connect(socket);
    });
    loop {
        let (mut stream, _) = listener.accept()?;
        if let Ok(status) = exit.try_recv() {
            return Ok(status?);
        }
        // A tool that was killed halfway is the charm's concern, so the host keeps serving.
        if let Ok(request) = io::read_to_string(&stream) {
            let _ = stream.write_all(&serde_json::to_vec(&answer(request.as_bytes()))?);
        }
    }
}

fn last_lines(path: &Path, count: usize) -> io::Result<String> {
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = Vec::from_iter(text.lines());
    Ok(lines[lines.len().saturating_sub(count)..].join("\n"))
}

/// Returns the full path of the chosen interpreter, or an error if it cannot import `ops`.
fn python_with_ops() -> Result<PathBuf> {
    let python = env::var_os(PYTHON).unwrap_or("python3".into());
    let probe = ["-c", "import ops, sys; print(sys.executable, end='')"];
    match Command::new(&python).args(probe).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8(output.stdout)?.into()),
        _ => Err(format!(
            "{} cannot import ops. Install it with `python3 -m venv target/venv && \
             target/venv/bin/pip install ops`, and set {PYTHON}=target/venv/bin/python",
            python.display()
        )
        .into()),
    }
}
