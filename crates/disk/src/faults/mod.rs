//! Tests of the public API on a disk that fails, fills up or loses power. The tests are inside the
//! crate only so that they can intercept its system calls.

mod failing;
mod full;
mod power;
#[path = "../../tests/directory/support.rs"]
mod support;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::files::Call;
use crate::{Directory, Error, Options};

/// Runs before each system call. If the hook returns an error, the call fails without being made.
type Hook = Arc<dyn Fn(Call, &Path) -> io::Result<()> + Send + Sync>;

static HOOKS: Mutex<Vec<(PathBuf, Hook)>> = Mutex::new(Vec::new());

pub(crate) fn intercept<T>(
    call: Call,
    path: &Path,
    make: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let hook =
        (HOOKS.lock().iter()).find_map(|(dir, hook)| path.starts_with(dir).then(|| hook.clone()));
    hook.map_or(Ok(()), |hook| hook(call, path))?;
    make()
}

/// Keeps a hook installed for one directory. Dropping this value removes the hook.
struct Hooked(PathBuf);

fn hook(
    dir: &Path,
    hook: impl Fn(Call, &Path) -> io::Result<()> + Send + Sync + 'static,
) -> Hooked {
    HOOKS.lock().push((dir.into(), Arc::new(hook)));
    Hooked(dir.into())
}

impl Drop for Hooked {
    fn drop(&mut self) {
        HOOKS.lock().retain(|(dir, _)| *dir != self.0);
    }
}
