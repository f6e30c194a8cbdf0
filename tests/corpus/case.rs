//! One recorded stack of the corpus: its requests, and the fake cloud that Heat ran them on.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use orchstate::{Action, ActionKind, Environment, Error, Outcome, StackSpec, Template};
use serde_json::Value;

pub struct Case {
    /// Where the real templates are.
    files: PathBuf,
    /// The first request, which holds the later ones.
    pub first: Value,
}

/// The bytes of a file, unpacked if its name ends in `.xz`.
pub fn unpacked(path: &Path) -> Vec<u8> {
    let bytes = std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    if path.extension().is_none_or(|ending| ending != "xz") {
        return bytes;
    }
    let mut plain = Vec::new();
    lzma_rs::xz_decompress(&mut BufReader::new(&*bytes), &mut plain).unwrap();
    plain
}

impl Case {
    pub fn read(path: &Path) -> Self {
        Self {
            files: path.with_file_name("files"),
            first: serde_json::from_slice(&unpacked(path)).unwrap(),
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Value> {
        [&self.first].into_iter().chain(items(&self.first["then"]))
    }

    /// The request, with each file under the name that the case lists for it.
    pub fn with_listed_files(&self, step: &Value) -> Result<StackSpec, Error> {
        let mut spec = self.without_files(step)?;
        for path in items(&step["environments"]) {
            spec = spec.environment(Environment::from_yaml(&self.named_text(step, path))?);
        }
        for (name, path) in step["files"].as_object().into_iter().flatten() {
            spec = spec.file(name, self.named_text(step, path));
        }
        Ok(spec)
    }

    /// The request as a host makes it from a checkout, with every name relative to the root's folder.
    pub fn with_loaded_files(&self, step: &Value) -> Result<StackSpec, Error> {
        let mut spec = self.without_files(step)?;
        let folder = Path::new(step["root"].as_str().unwrap()).parent().unwrap();
        for path in items(&step["environments"]) {
            let environment = Environment::from_yaml(&self.named_text(step, path))?;
            let name = relative(Path::new(path.as_str().unwrap()), folder);
            spec = spec.environment(environment.located_at(name.to_str().unwrap()));
        }
        let loaded =
            spec.load_files(
                |name| match self.text(step, folder.join(name).to_str().unwrap()) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                    text => text.map(Some),
                },
            );
        Ok(loaded.unwrap())
    }

    fn without_files(&self, step: &Value) -> Result<StackSpec, Error> {
        let mut spec = StackSpec::new(Template::from_yaml(&self.named_text(step, &step["root"]))?);
        for (name, value) in step["parameters"].as_object().into_iter().flatten() {
            spec = spec.parameter(name, value.clone());
        }
        Ok(spec.rollback(step["rollback"] == true))
    }

    fn named_text(&self, step: &Value, path: &Value) -> String {
        (self.text(step, path.as_str().unwrap())).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    fn text(&self, step: &Value, path: &str) -> io::Result<String> {
        let mut steps = [step].into_iter().chain(self.steps());
        let given = steps.find_map(|step| step["texts"][path].as_str());
        given.map_or_else(
            || std::fs::read_to_string(self.files.join(path)),
            |text| Ok(text.into()),
        )
    }

    /// Whether our name of a file, which is relative to the root, and the name that Heat was given mean one file.
    pub fn is_same_file(&self, step: &Value, ours: &str, heats: &str) -> bool {
        let place = |path: &Path| self.files.join(path).canonicalize().ok();
        let ours = place(&Path::new(step["root"].as_str().unwrap()).with_file_name(ours));
        ours.is_some()
            && ours
                == step["files"][heats]
                    .as_str()
                    .and_then(|path| place(path.as_ref()))
    }

    /// What the fake cloud answers, with the attributes that are recorded for the resource at `like`.
    pub fn outcome(&self, step: &Value, action: &Action, like: &str) -> Outcome {
        let path = action.path();
        let attributes = action.attributes_read().names().map(|name| {
            let mut steps = [step, &self.first].into_iter();
            let given = steps.find_map(|step| step["attributes"][like].get(name).cloned());
            (
                name,
                given.unwrap_or_else(|| format!("{path}.{name}").into()),
            )
        });
        match action.kind() {
            ActionKind::Create => Outcome::created(format!("id-{path}")).attributes(attributes),
            ActionKind::Update => Outcome::updated().attributes(attributes),
            ActionKind::Check => Outcome::checked().attributes(attributes),
            ActionKind::Delete => Outcome::deleted(),
        }
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The way from a folder to a path.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    let mut ancestors = folder.ancestors().enumerate();
    let shared = ancestors.find_map(|(up, ancestor)| Some((up, path.strip_prefix(ancestor).ok()?)));
    let (up, rest) = shared.unwrap();
    PathBuf::from_iter(std::iter::repeat_n("..", up)).join(rest)
}
