//! Parses the syntax of Python 3.11's `re`. The functions here return `None` where Python refuses
//! the pattern.

use smol_str::SmolStr;

use super::tree::{Anchor, Class, GroupKind, Part, UNBOUNDED, Width};

/// The engine refuses to nest deeper.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Flags {
    pub(crate) ignores_case: bool,
    pub(crate) is_multi_line: bool,
    pub(crate) dot_matches_all: bool,
}

pub(super) struct Pattern {
    pub(super) root: Part,
    pub(super) group_names: Vec<(SmolStr, usize)>,
    pub(super) group_count: usize,
}

pub(super) fn parse(pattern: &str, flags: Flags) -> Option<Pattern> {
    let mut parser = Parser {
        rest: pattern,
        mode: Mode {
            flags,
            ..Mode::default()
        },
        ..Parser::default()
    };
    let root = parser.choice()?;
    let is_whole = parser.rest.is_empty() && parser.last_group_tested <= parser.groups.len();
    is_whole.then_some(Pattern {
        root,
        group_names: parser.names,
        group_count: parser.groups.len(),
    })
}

#[derive(Clone, Copy, Default)]
struct Mode {
    flags: Flags,
    is_verbose: bool,
    /// `Some(true)` after the flag `a`, `Some(false)` after the flag `u`, and otherwise `None`.
    is_ascii: Option<bool>,
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    mode: Mode,
    depth: usize,
    /// Whether the pattern proper has started, after which global flags are not allowed.
    has_begun: bool,
    /// The width of each group, once the group is closed.
    groups: Vec<Option<Width>>,
    names: Vec<(SmolStr, usize)>,
    /// How many groups had opened before the look-behind that is being read.
    groups_before_look_behind: Option<usize>,
    /// The highest group that any conditional tests. It is checked at the end, because the group
    /// may open later.
    last_group_tested: usize,
}

/// One member of a class: a code point, or a category such as `\d`.
enum Member {
    Code(u32),
    Category(char),
}

impl<'a> Parser<'a> {
    fn choice(&mut self) -> Option<Part> {
        let mut branches = vec![self.sequence()?];
        while self.eat("|") {
            self.has_begun = true;
            branches.push(self.sequence()?);
        }
        match branches.len() {
            1 => branches.pop(),
            _ => Some(Part::Choice(branches)),
        }
    }

    fn sequence(&mut self) -> Option<Part> {
        let (mut parts, mut can_repeat) = (Vec::new(), false);
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            if self.mode.is_verbose
                && !self
                    .take(1, |next| "\t\n\x0b\x0c\r ".contains(next))
                    .is_empty()
            {
                continue;
            } else if self.mode.is_verbose && self.eat("#") {
                self.skip_comment('\n')?;
            } else if self.eat("(?#") {
                self.skip_comment(')')?.then_some(())?;
            } else if let Some((min, max)) = self.count() {
                let body = parts.pop().filter(|_| can_repeat)?;
                parts.push(self.repeat(body, min, max)?);
                can_repeat = false;
            } else if self.has_begun || !self.global_flags() {
                self.has_begun = true;
                let part = self.atom()?;
                can_repeat = !matches!(part, Part::Anchor(_));
                parts.push(part);
            }
        }
        Some(Part::Sequence(parts))
    }

    /// Skips a comment, and tells whether it was closed before the pattern ended.
    fn skip_comment(&mut self, end: char) -> Option<bool> {
        while let Some(character) = self.next() {
            if character == end {
                return Some(true);
            } else if character == '\\' {
                self.next()?;
            }
        }
        Some(false)
    }

    /// Reads a quantifier, if one is next. A `{` that does not start a valid count is a literal.
    fn count(&mut self) -> Option<(usize, Option<usize>)> {
        let before = self.rest;
        let count = match self.next()? {
            '*' => Some((0, None)),
            '+' => Some((1, None)),
            '?' => Some((0, Some(1))),
            '{' if !self.rest.starts_with('}') => {
                let min = self.decimal();
                let max = if self.eat(",") { self.decimal() } else { min };
                self.eat("}").then_some((min.unwrap_or(0), max))
            }
            _ => None,
        };
        if count.is_none() {
            self.rest = before;
        }
        count
    }

    fn repeat(&mut self, body: Part, min: usize, max: Option<usize>) -> Option<Part> {
        let highest = max.unwrap_or(min);
        (min <= highest && highest < u32::MAX as usize).then_some(())?;
        let is_lazy = self.eat("?");
        let repeat = Part::Repeat {
            body: Box::new(body),
            min,
            max: max.unwrap_or(UNBOUNDED),
            is_lazy,
        };
        Some(match !is_lazy && self.eat("+") {
            true => Part::Group(GroupKind::Atomic, Box::new(repeat)),
            false => repeat,
        })
    }

    fn atom(&mut self) -> Option<Part> {
        let flags = self.mode.flags;
        Some(match self.next()? {
            '(' => self.group()?,
            '[' => Part::Class(self.class()?),
            '\\' => self.escape()?,
            '^' if flags.is_multi_line => Part::Anchor(Anchor::LineStart),
            '^' => Part::Anchor(Anchor::TextStart),
            '$' if flags.is_multi_line => Part::Anchor(Anchor::LineEnd),
            '$' => Part::Anchor(Anchor::LastLineEnd),
            '.' => Part::Class(Class {
                ranges: Vec::from_iter((!flags.dot_matches_all).then_some(0x0a..=0x0a)),
                is_negated: true,
                ..Class::default()
            }),
            literal => self.single(Member::Code(literal.into())),
        })
    }

    fn escape(&mut self) -> Option<Part> {
        let anchor = match self.rest.as_bytes() {
            [b'A', ..] => Anchor::TextStart,
            [b'Z', ..] => Anchor::TextEnd,
            [letter @ (b'b' | b'B'), ..] => Anchor::WordEdge {
                is_negated: *letter == b'B',
                is_ascii: self.mode.is_ascii == Some(true),
            },
            [b'0', ..]
            | [b'1'..=b'7', b'0'..=b'7', b'0'..=b'7', ..]
            | []
            | [..b'0' | b':'.., ..] => {
                let member = self.escaped_member()?;
                return Some(self.single(member));
            }
            _ => {
                let group = self.take(2, |next| next.is_ascii_digit()).parse().ok()?;
                return self.reference(group);
            }
        };
        self.next();
        Some(Part::Anchor(anchor))
    }

    fn escaped_member(&mut self) -> Option<Member> {
        let octal = self.take(3, |next| next.is_digit(8));
        if !octal.is_empty() {
            return Some(Member::Code(u8::from_str_radix(octal, 8).ok()?.into()));
        }
        Some(Member::Code(match self.next()? {
            letter @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') => return Some(Member::Category(letter)),
            'a' => 0x07,
            'b' => 0x08,
            't' => 0x09,
            'n' => 0x0a,
            'v' => 0x0b,
            'f' => 0x0c,
            'r' => 0x0d,
            'x' => self.hexadecimal(2)?,
            'u' => self.hexadecimal(4)?,
            'U' => self.hexadecimal(8)?,
            unknown if unknown.is_ascii_alphanumeric() => return None,
            literal => literal.into(),
        }))
    }

    fn class(&mut self) -> Option<Class> {
        let mut class = self.empty_class();
        class.is_negated = self.eat("^");
        loop {
            let first = self.member()?;
            if !self.rest.starts_with("-]") && self.eat("-") {
                match (first, self.member()?) {
                    (Member::Code(low), Member::Code(high)) if low <= high => {
                        class.ranges.push(low..=high)
                    }
                    _ => return None,
                }
            } else {
                first.add_to(&mut class);
            }
            if self.eat("]") {
                return Some(class);
            }
        }
    }

    fn member(&mut self) -> Option<Member> {
        match self.next()? {
            '\\' => self.escaped_member(),
            literal => Some(Member::Code(literal.into())),
        }
    }

    fn single(&self, member: Member) -> Part {
        let mut class = self.empty_class();
        member.add_to(&mut class);
        Part::Class(class)
    }

    fn empty_class(&self) -> Class {
        Class {
            is_ascii: self.mode.is_ascii == Some(true),
            ignores_case: self.mode.flags.ignores_case,
            ..Class::default()
        }
    }

    /// Reads from after a `(` to after its `)`.
    fn group(&mut self) -> Option<Part> {
        let outer = (self.mode, self.depth, self.groups_before_look_behind);
        self.depth = Some(self.depth + 1).filter(|depth| *depth < MAX_DEPTH)?;
        let part = if !self.eat("?") {
            self.capture()?
        } else if self.eat("P<") {
            let name = self.until('>').filter(|name| is_identifier(name))?;
            self.group_named(name).is_none().then_some(())?;
            self.names.push((name.into(), self.groups.len() + 1));
            self.capture()?
        } else if self.eat("P=") {
            let name = self.take(usize::MAX, |next| next != ')');
            self.reference(self.group_named(name)?)?
        } else if self.eat("(") {
            self.conditional()?
        } else if self.eat(">") {
            Part::Group(GroupKind::Atomic, Box::new(self.choice()?))
        } else if self.rest.starts_with(['=', '!', '<']) {
            self.look_around()?
        } else {
            self.mode = self.scoped_flags()?;
            self.choice()?
        };
        (self.mode, self.depth, self.groups_before_look_behind) = outer;
        self.eat(")").then_some(part)
    }

    fn capture(&mut self) -> Option<Part> {
        let index = self.groups.len();
        self.groups.push(None);
        let body = self.choice()?;
        *self.groups.get_mut(index)? = Some(body.width());
        Some(Part::Group(GroupKind::Capture, Box::new(body)))
    }

    fn look_around(&mut self) -> Option<Part> {
        let is_behind = self.eat("<");
        let is_negated = self.eat("!");
        (is_negated || self.eat("=")).then_some(())?;
        if !is_behind {
            return Some(Part::Group(
                GroupKind::Ahead { is_negated },
                Box::new(self.choice()?),
            ));
        }
        self.groups_before_look_behind
            .get_or_insert(self.groups.len());
        let body = self.choice()?;
        let width = body.width();
        (width.min == width.max)
            .then(|| Part::Group(GroupKind::Behind { is_negated }, Box::new(body)))
    }

    fn conditional(&mut self) -> Option<Part> {
        let name = self.until(')')?;
        let group = self.group_named(name).or_else(|| name.parse().ok());
        let group = group.filter(|group| *group > 0)?;
        if self.groups_before_look_behind.is_some() {
            self.reference(group)?;
        }
        self.last_group_tested = self.last_group_tested.max(group);
        let matched = self.sequence()?;
        self.eat("|");
        Some(Part::Conditional(
            group,
            Box::new([matched, self.sequence()?]),
        ))
    }

    fn reference(&self, group: usize) -> Option<Part> {
        let visible = self.groups_before_look_behind.unwrap_or(self.groups.len());
        Some(Part::Reference {
            group,
            width: (*self.groups.get(..visible)?.get(group.checked_sub(1)?)?)?,
            ignores_case: self.mode.flags.ignores_case,
        })
    }

    fn group_named(&self, name: &str) -> Option<usize> {
        let found = self.names.iter().find(|(own, _)| own == name);
        found.map(|(_, group)| *group)
    }

    /// Reads global flags such as `(?i)`, if they are next.
    fn global_flags(&mut self) -> bool {
        let before = self.rest;
        if self.eat("(?")
            && !self.rest.starts_with(')')
            && let Some(mode) = self.mode.with(self.letters(), true)
            && self
                .mode
                .is_ascii
                .is_none_or(|earlier| mode.is_ascii == Some(earlier))
            && self.eat(")")
        {
            self.mode = mode;
            return true;
        }
        self.rest = before;
        false
    }

    /// Reads the flags and the colon of a group such as `(?i-s:…)`.
    fn scoped_flags(&mut self) -> Option<Mode> {
        let on = self.letters();
        let mut mode = self.mode.with(on, true)?;
        if self.eat("-") {
            let off = self.letters();
            (!off.is_empty() && !off.contains(|letter| on.contains(letter))).then_some(())?;
            mode = mode.with(off, false)?;
        }
        self.eat(":").then_some(mode)
    }

    fn letters(&mut self) -> &'a str {
        self.take(usize::MAX, |next| "aimsux".contains(next))
    }

    fn decimal(&mut self) -> Option<usize> {
        let digits = self.take(usize::MAX, |next| next.is_ascii_digit());
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
    }

    fn hexadecimal(&mut self, length: usize) -> Option<u32> {
        let digits = self.take(length, |next| next.is_ascii_hexdigit());
        let code = u32::from_str_radix(digits, 16).ok()?;
        (digits.len() == length && code <= char::MAX.into()).then_some(code)
    }

    fn until(&mut self, end: char) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn take(&mut self, most: usize, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let wanted = self
            .rest
            .chars()
            .take(most)
            .take_while(|next| is_wanted(*next));
        let (taken, rest) = self.rest.split_at(wanted.map(char::len_utf8).sum());
        self.rest = rest;
        taken
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn next(&mut self) -> Option<char> {
        self.take(1, |_| true).chars().next()
    }
}

impl Mode {
    fn with(mut self, letters: &str, is_on: bool) -> Option<Self> {
        for letter in letters.chars() {
            match letter {
                'i' => self.flags.ignores_case = is_on,
                'm' => self.flags.is_multi_line = is_on,
                's' => self.flags.dot_matches_all = is_on,
                'x' => self.is_verbose = is_on,
                _ if is_on => self.is_ascii = Some(letter == 'a'),
                _ => return None,
            }
        }
        (!letters.contains('a') || !letters.contains('u')).then_some(self)
    }
}

impl Member {
    fn add_to(self, class: &mut Class) {
        match self {
            Self::Code(code) => class.ranges.push(code..=code),
            Self::Category(letter) => class.categories.push(letter),
        }
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first == '_' || first.is_alphabetic())
        && name
            .chars()
            .all(|next| next == '_' || next.is_alphanumeric())
}
