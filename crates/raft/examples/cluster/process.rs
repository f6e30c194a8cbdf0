//! A child process that answers questions, as lines of text on its standard input and output.
//!
//! A real host would have its own API instead.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The caller that waits for each numbered answer.
type Askers = HashMap<u64, oneshot::Sender<String>>;

/// A child process. The child is killed when this value is dropped, and exits by itself if the
/// parent dies.
pub struct Process {
    pub child: Mutex<Child>,
    questions: Mutex<(ChildStdin, u64)>,
    /// The callers that are waiting, or `None` once the child has ended.
    waiting: Arc<Mutex<Option<Askers>>>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self, Failure> {
        let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped())).spawn()?;
        let (input, output) = (child.stdin.take().zip(child.stdout.take())).ok_or("no pipes")?;
        let process = Self {
            child: Mutex::new(child),
            questions: Mutex::new((input, 0)),
            waiting: Arc::new(Mutex::new(Some(HashMap::new()))),
        };
        let waiting = Arc::clone(&process.waiting);
        thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                if let Some((number, answer)) = numbered(&line)
                    && let Some(asker) = waiting.lock().as_mut().and_then(|all| all.remove(&number))
                {
                    drop(asker.send(answer.into()));
                }
            }
            *waiting.lock() = None;
        });
        Ok(process)
    }

    /// Asks a question and waits for the answer. Any number of questions can be open at once.
    pub async fn ask(&self, question: impl AsRef<str>) -> Result<String, Failure> {
        let (asker, answer) = oneshot::channel();
        {
            let (input, number) = &mut *self.questions.lock();
            *number += 1;
            (self
                .waiting
                .lock()
                .as_mut()
                .ok_or("the process has ended")?)
            .insert(*number, asker);
            input.write_all(format!("{number} {}\n", question.as_ref()).as_bytes())?;
        }
        let answer = answer.await.map_err(|_| "the process has ended")?;
        match answer.strip_prefix("error ") {
            Some(error) => Err(error.into()),
            None => Ok(answer),
        }
    }

    pub fn kill(&self) {
        let mut child = self.child.lock();
        drop((child.kill(), child.wait()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs in the child. Answers each question in its own task, until the parent is gone.
pub async fn answer_with<F>(answer: impl Fn(String) -> F)
where
    F: Future<Output = Result<String, Failure>> + Send + 'static,
{
    let (sender, mut lines) = mpsc::unbounded_channel();
    thread::spawn(move || {
        (io::stdin().lines().map_while(Result::ok)).try_for_each(|line| sender.send(line))
    });
    while let Some(line) = lines.recv().await {
        let Some((number, question)) = numbered(&line) else {
            continue;
        };
        let answering = answer(question.into());
        tokio::spawn(async move {
            let answer = answering
                .await
                .unwrap_or_else(|error| format!("error {error}"));
            drop(writeln!(io::stdout(), "{number} {answer}"));
        });
    }
}

fn numbered(line: &str) -> Option<(u64, &str)> {
    let (number, rest) = line.split_once(' ')?;
    Some((number.parse().ok()?, rest))
}
