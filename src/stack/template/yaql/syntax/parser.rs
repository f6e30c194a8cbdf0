//! Parsing tokens into a tree of calls, by the precedence of their operators.

use std::mem;

use smol_str::SmolStr;

use super::lexer::{Lexer, Token};
use super::tree::{Call, Form, Node};
use crate::stack::template::footprint::Budget;
use crate::stack::template::yaql::fault::{YaqlResult, fail};

/// How deep an expression may nest. Each method of a chain counts as a level.
const MAX_DEPTH: usize = 200;

/// The memory that each token may take in the tree.
const BYTES_FOR_TOKEN: usize = 128;

/// The precedence levels, from the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Lowest,
    Arrow,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Match,
    Sign,
    Postfix,
}

impl Precedence {
    fn of_infix(operator: &str) -> Option<Self> {
        Some(match operator {
            "->" => Self::Arrow,
            "or" => Self::Or,
            "and" => Self::And,
            "<" | "<=" | ">" | ">=" | "=" | "!=" | "in" => Self::Comparison,
            "+" | "-" => Self::Sum,
            "*" | "/" | "mod" => Self::Product,
            "=~" | "!~" => Self::Match,
            "." | "?." | "[" => Self::Postfix,
            _ => return None,
        })
    }
}

pub(in crate::stack::template::yaql) fn parse(text: &str, budget: &mut Budget) -> YaqlResult<Node> {
    budget.spend(text.len())?;
    let mut lexer = Lexer::new(text);
    let (offset, token) = lexer.next()?;
    let mut parser = Parser {
        lexer,
        budget,
        offset,
        token,
        depth: 0,
    };
    let root = parser.expression(Precedence::Lowest);
    let whole = root.and_then(|root| match parser.token {
        Token::End => Ok(root),
        _ => fail("an operator or the end is expected"),
    });
    whole.map_err(|fault| fault.at(parser.offset, None))
}

struct Parser<'t> {
    lexer: Lexer<'t>,
    budget: &'t mut Budget,
    /// The current token, which starts at `offset`.
    token: Token,
    offset: usize,
    depth: usize,
}

impl Parser<'_> {
    /// Reads an operand and the operators after it that bind tighter than `outer`.
    fn expression(&mut self, outer: Precedence) -> YaqlResult<Node> {
        self.depth += 1;
        check_depth(self.depth)?;
        let mut left = self.operand()?;
        while let Token::Symbol(operator) = self.token
            && let Some(own) = Precedence::of_infix(operator).filter(|own| *own > outer)
        {
            let call = Call::new(self.offset, operator, [left]);
            self.advance()?;
            left = match operator {
                "." | "?." => self.member(call)?,
                "[" => self.arguments(call.named("[]"), "]")?,
                // Only the arrow is right-associative.
                "->" => call.with(self.expression(Precedence::Lowest)?)?,
                _ => call.with(self.expression(own)?)?,
            };
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> YaqlResult<Node> {
        let offset = self.offset;
        let call = |name: &str| Call::new(offset, name, []);
        match self.advance()? {
            Token::Leaf(leaf) => Ok(leaf),
            Token::Function(name) => self.arguments(call(&name), ")"),
            Token::Symbol("[") => self.arguments(call("[…]"), "]"),
            Token::Symbol("{") => self.arguments(call("{…}"), "}"),
            Token::Symbol("not") => call("not …").with(self.expression(Precedence::Not)?),
            Token::Symbol(sign @ ("+" | "-")) => {
                call(sign).with(self.expression(Precedence::Sign)?)
            }
            Token::Symbol("(") => {
                let inner = self.expression(Precedence::Lowest)?;
                self.close(")").map(|()| inner)
            }
            _ => fail("a value is expected").map_err(|fault| fault.at(offset, None)),
        }
    }

    /// Reads what follows a dot. `call` has the receiver.
    fn member(&mut self, mut call: Call) -> YaqlResult<Node> {
        (call.passes_null, call.offset) = (call.name == "?.", self.offset);
        match self.advance()? {
            Token::Leaf(key @ Node::Word(_)) => call.named(".").with(key),
            Token::Function(name) => {
                call.form = Form::Method;
                self.arguments(call.named(&name), ")")
            }
            _ => fail("a key or a method is expected").map_err(|fault| fault.at(call.offset, None)),
        }
    }

    /// Reads arguments up to the closing bracket. Pairs come after all the others.
    fn arguments(&mut self, mut call: Call, closing: &str) -> YaqlResult<Node> {
        let mut has_more = !self.is_at(closing);
        while has_more {
            let is_skipped = self.is_at(",");
            let argument = (!is_skipped).then(|| self.expression(Precedence::Lowest));
            match argument.transpose()? {
                Some(key) if self.eat("=>")? => {
                    call.pairs.push((key, self.expression(Precedence::Lowest)?));
                }
                argument if call.pairs.is_empty() => call.positional.push(argument),
                _ => return fail("only pairs can follow a pair"),
            }
            has_more = self.eat(",")?;
        }
        self.close(closing)?;
        call.finish()
    }

    fn close(&mut self, bracket: &str) -> YaqlResult<()> {
        match self.eat(bracket)? {
            true => Ok(()),
            false => fail("a closing bracket is expected"),
        }
    }

    fn eat(&mut self, symbol: &str) -> YaqlResult<bool> {
        match self.is_at(symbol) {
            true => self.advance().map(|_| true),
            false => Ok(false),
        }
    }

    fn is_at(&self, symbol: &str) -> bool {
        matches!(self.token, Token::Symbol(next) if next == symbol)
    }

    /// Consumes and returns the current token.
    fn advance(&mut self) -> YaqlResult<Token> {
        self.budget.spend(BYTES_FOR_TOKEN)?;
        let (offset, token) = self.lexer.next()?;
        self.offset = offset;
        Ok(mem::replace(&mut self.token, token))
    }
}

impl Call {
    fn new(offset: usize, name: &str, operands: impl IntoIterator<Item = Node>) -> Self {
        Self {
            offset,
            name: name.into(),
            form: Form::Function,
            positional: operands.into_iter().map(Some).collect(),
            pairs: Vec::new(),
            passes_null: false,
            depth: 0,
        }
    }

    fn named(self, name: &str) -> Self {
        let name = SmolStr::from(name);
        Self { name, ..self }
    }

    /// Adds the last operand.
    fn with(mut self, operand: Node) -> YaqlResult<Node> {
        self.positional.push(Some(operand));
        self.finish()
    }

    fn finish(mut self) -> YaqlResult<Node> {
        let paired = self.pairs.iter().flat_map(|(key, value)| [key, value]);
        let arguments = self.positional.iter().flatten().chain(paired);
        self.depth = 1 + arguments.map(Node::depth).max().unwrap_or(0);
        check_depth(self.depth)?;
        Ok(Node::Call(Box::new(self)))
    }
}

fn check_depth(depth: usize) -> YaqlResult<()> {
    match depth <= MAX_DEPTH {
        true => Ok(()),
        false => fail("the expression nests more than 200 deep"),
    }
}
