//! Reading a hook tool's command line, as Juju's own tools take it.

use std::fmt::Display;
use std::time::Duration;

use super::arguments::{Arguments, Usage};
use super::{Format, Tool, ToolError};
use crate::fleet::{RelationId, SecretSpec};
use crate::store::Timestamp;
use crate::text::cut;

const SECRET: &str = "a secret's id";

impl Tool {
    /// Parses the arguments that a charm passed to the tool called `name`. Returns the call, and
    /// the format in which to print its reply.
    ///
    /// `read` gives the text of a file that the command line names, and `-` is the standard input.
    /// A secret's expiry may be given as a length of time, which counts from `now`.
    ///
    /// ```
    /// use orchstate::Timestamp;
    /// use orchstate::fleet::{Format, Tool};
    ///
    /// let read = |path: &str| std::fs::read_to_string(path);
    /// let (tool, format) = Tool::parse("relation-list", ["-r", "db:3", "--format=json"], Timestamp::now(), read)?;
    /// assert_eq!(tool, Tool::RelationList { relation: Some("3".parse()?), application: false });
    /// assert_eq!(format, Format::Json);
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ToolError::Unknown`] unless the name is among [`NAMES`](Self::NAMES), and
    /// [`ToolError::Usage`].
    pub fn parse<E: Display>(
        name: &str,
        arguments: impl IntoIterator<Item = impl Into<String>>,
        now: Timestamp,
        mut read: impl FnMut(&str) -> Result<String, E>,
    ) -> Result<(Self, Format), ToolError> {
        if !Self::NAMES.contains(&name) {
            return Err(ToolError::Unknown {
                tool: cut(name, 255).into(),
            });
        }
        let mut read = |path: &str| read(path).map_err(|error| error.to_string());
        let also_valued = match name {
            "secret-revoke" => Some("app"),
            "open-port" | "close-port" => Some("endpoints"),
            _ => None,
        };
        let parsed = Arguments::new(
            arguments.into_iter().map(Into::into),
            also_valued,
            &mut read,
        )
        .and_then(|mut given| {
            let format = given.read("format", "json, yaml or smart", |word| match word {
                "json" | "yaml" => Some(Format::Json),
                "smart" => Some(Format::Plain),
                _ => None,
            })?;
            if given.switch("help")? {
                return Ok((Self::Help, Format::Plain));
            }
            let tool = tool(name, &mut given, now)?;
            given.finish().map(|()| (tool, format.unwrap_or_default()))
        });
        parsed.map_err(|reason| ToolError::Usage {
            tool: name.into(),
            reason,
        })
    }
}

fn tool(name: &str, given: &mut Arguments<'_>, now: Timestamp) -> Result<Tool, Usage> {
    Ok(match name {
        "config-get" => {
            given.switch("all")?;
            Tool::ConfigGet { key: given.key() }
        }
        "is-leader" => Tool::IsLeader,
        "leader-get" => Tool::LeaderGet { key: given.key() },
        "leader-set" => Tool::LeaderSet {
            values: given.values(false)?,
        },
        "relation-ids" => Tool::RelationIds {
            endpoint: given.word(),
        },
        "relation-list" => Tool::RelationList {
            relation: relation(given)?,
            application: given.switch("app")?,
        },
        "relation-get" => Tool::RelationGet {
            relation: relation(given)?,
            application: given.switch("app")?,
            key: given.key(),
            owner: given.word(),
        },
        "relation-set" => Tool::RelationSet {
            relation: relation(given)?,
            application: given.switch("app")?,
            values: given.values(false)?,
        },
        "relation-model-get" => Tool::RelationModelGet {
            relation: relation(given)?,
        },
        "network-get" => {
            relation(given)?;
            given.required::<String>("an endpoint's name")?;
            let one_address = given.switch("bind-address")?
                | given.switch("ingress-address")?
                | given.switch("primary-address")?;
            Tool::NetworkGet { one_address }
        }
        "unit-get" => match given.word().as_deref() {
            Some("private-address") => Tool::UnitGet { public: false },
            Some("public-address") => Tool::UnitGet { public: true },
            _ => return Err("it needs private-address or public-address".into()),
        },
        "goal-state" => Tool::GoalState,
        "status-get" => Tool::StatusGet {
            application: given.switch("application")?,
            brief: !given.switch("include-data")?,
        },
        "status-set" => Tool::StatusSet {
            application: given.switch("application")?,
            status: given.required("a workload's status")?,
            message: given.rest(),
        },
        "application-version-set" => Tool::ApplicationVersionSet {
            version: given.required("a version")?,
        },
        "open-port" => Tool::OpenPort {
            range: given.required("a port or a range")?,
            endpoints: endpoints(given),
        },
        "close-port" => Tool::ClosePort {
            range: given.required("a port or a range")?,
            endpoints: endpoints(given),
        },
        "opened-ports" => Tool::OpenedPorts {
            endpoints: given.switch("endpoints")?,
        },
        "action-get" => Tool::ActionGet { key: given.key() },
        "action-set" => Tool::ActionSet {
            values: given.values(false)?,
        },
        "action-fail" => Tool::ActionFail {
            message: given.rest(),
        },
        "action-log" => Tool::ActionLog {
            message: given.rest(),
        },
        _ => secret_tool(name, given, now)?,
    })
}

fn secret_tool(name: &str, given: &mut Arguments<'_>, now: Timestamp) -> Result<Tool, Usage> {
    Ok(match name {
        "secret-add" => Tool::SecretAdd {
            for_unit: is_for_unit(given)?,
            spec: spec(given, now)?,
        },
        "secret-set" => {
            // The `ops` library passes `--owner` here too. Ignore it, since a secret's owner never
            // changes.
            is_for_unit(given)?;
            Tool::SecretSet {
                secret: given.required(SECRET)?,
                spec: spec(given, now)?,
            }
        }
        "secret-get" => Tool::SecretGet {
            secret: given.optional(SECRET)?,
            label: given.text("label"),
            peek: given.switch("peek")?,
            refresh: given.switch("refresh")?,
            key: given.key(),
        },
        "secret-info-get" => Tool::SecretInfoGet {
            secret: given.optional(SECRET)?,
            label: given.text("label"),
        },
        "secret-grant" => Tool::SecretGrant {
            secret: given.required(SECRET)?,
            relation: relation(given)?,
            unit: given.parsed("unit", "a unit's id")?,
        },
        "secret-revoke" => Tool::SecretRevoke {
            secret: given.required(SECRET)?,
            relation: relation(given)?,
            application: given.parsed("app", "an application's name")?,
            unit: given.parsed("unit", "a unit's id")?,
        },
        "secret-remove" => Tool::SecretRemove {
            secret: given.required(SECRET)?,
            revision: given.parsed("revision", "a number")?,
        },
        _ => Tool::SecretIds,
    })
}

/// Reads `--relation`, which is `ID` or `ENDPOINT:ID`.
fn relation(given: &mut Arguments<'_>) -> Result<Option<RelationId>, Usage> {
    given.read("relation", "a relation's id", |text| {
        text.rsplit(':').next()?.parse().ok()
    })
}

fn endpoints(given: &mut Arguments<'_>) -> Vec<String> {
    let list = given.text("endpoints").unwrap_or_default();
    (list
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(String::from))
    .collect()
}

fn is_for_unit(given: &mut Arguments<'_>) -> Result<bool, Usage> {
    let owner = given.read("owner", "application or unit", |word| {
        ["application", "unit"]
            .contains(&word)
            .then_some(word == "unit")
    });
    Ok(owner?.unwrap_or(false))
}

/// Parses a duration in Go's notation, with hours, minutes and seconds, such as `1h30m`.
fn length(text: &str) -> Option<Duration> {
    const UNITS: [(char, f64); 3] = [('h', 3600.0), ('m', 60.0), ('s', 1.0)];
    let seconds = |part: &str| {
        let in_unit = |(unit, seconds): (char, f64)| {
            Some(part.strip_suffix(unit)?.parse::<f64>().ok()? * seconds)
        };
        UNITS.into_iter().find_map(in_unit)
    };
    let parts = text
        .split_inclusive(UNITS.map(|(unit, _)| unit))
        .map(seconds);
    Duration::try_from_secs_f64(parts.reduce(|sum, part| Some(sum? + part?))??).ok()
}

fn spec(given: &mut Arguments<'_>, now: Timestamp) -> Result<SecretSpec, Usage> {
    let time = |text: &str| (text.parse().ok()).or_else(|| Some(now + length(text)?));
    let content = given.values(true)?;
    Ok(SecretSpec {
        content: (!content.is_empty()).then(|| content.into_iter().collect()),
        label: given.text("label"),
        description: given.text("description"),
        expires: given.read("expire", "an RFC 3339 time, or a length such as 24h", time)?,
        rotation: given.parsed("rotate", "a rotation policy, such as daily")?,
    })
}
