//! Tera expressions: compiled once, then evaluated for each run.

use std::collections::HashMap;

use serde_json::Value;
use tera::{Context, Delimiters, ErrorKind, Tera};

use crate::diagnostic::{Checked, Diagnostic};

#[derive(Debug, Clone)]
pub struct Expression {
    name: String,
    /// The variables that it reads, sorted.
    pub needs: Vec<String>,
}

pub struct Engine {
    tera: Tera,
    compiled: HashMap<String, Expression>,
}

pub fn is_expression(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

impl Engine {
    pub fn new() -> Self {
        let mut tera = Tera::new();
        // No comments: tera's `{#` would swallow the shell's `${#list}`.
        let unused = Delimiters {
            comment_start: "\0<".into(),
            comment_end: "\0>".into(),
            ..Delimiters::default()
        };
        let _ = tera.set_delimiters(unused);
        Self { tera, compiled: HashMap::new() }
    }

    pub fn compile(&mut self, text: &str) -> Checked<Expression> {
        if let Some(expression) = self.compiled.get(text) {
            return Ok(expression.clone());
        }
        let name = format!("expression {}", self.compiled.len());
        self.tera.add_raw_template(&name, text).map_err(|error| explain(&error).help("write it like \"{{ batch_size * 2 }}\"; for literal braces, use {% raw %}...{% endraw %}"))?;
        let mut needs: Vec<String> = self
            .tera
            .get_template_variables(&name)
            .map_err(|error| explain(&error))?
            .into_iter()
            .map(str::to_owned)
            .collect();
        needs.sort();
        let expression = Expression { name, needs };
        self.compiled.insert(text.to_owned(), expression.clone());
        Ok(expression)
    }

    /// A condition such as `batch_size > 8`, with or without braces around it.
    pub fn compile_condition(&mut self, text: &str) -> Checked<Expression> {
        let bare =
            text.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(text);
        self.compile(&format!("{{% if {bare} %}}yes{{% endif %}}"))
            .map_err(|error| error.help("write it like \"batch_size > 8 and precision == 'fp16'\""))
    }

    /// `lookup` gives the variables; one that it lacks is undefined, which `| default` can catch.
    pub fn render(
        &self,
        expression: &Expression,
        lookup: &dyn Fn(&str) -> Option<Value>,
    ) -> Checked<String> {
        let mut context = Context::new();
        let mut unset = None;
        for name in &expression.needs {
            match lookup(name) {
                Some(value) => context.insert(name.clone(), &value),
                None => unset = Some(name),
            }
        }
        self.tera.render(&expression.name, &context).map_err(|error| match unset {
            Some(name) => Diagnostic::new(format!("`{name}` has no value in this run"))
                .help(format!("set it, or write `{name} | default(value=...)`")),
            None => explain(&error).help("check the types of its values; text goes in 'quotes'"),
        })
    }

    /// A comparison with a value that is unknown does not hold.
    pub fn holds(
        &self,
        condition: &Expression,
        lookup: &dyn Fn(&str) -> Option<Value>,
    ) -> Checked<bool> {
        match self.render(condition, lookup) {
            Err(_) if condition.needs.iter().any(|name| lookup(name).is_none()) => Ok(false),
            rendered => rendered.map(|text| !text.is_empty()),
        }
    }
}

fn explain(error: &tera::Error) -> Diagnostic {
    let cause = match error.kind() {
        ErrorKind::SyntaxError(report) | ErrorKind::RenderingError(report) => {
            report.message().to_owned()
        }
        _ => error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .to_owned(),
    };
    Diagnostic::new(format!("the expression fails: {cause}"))
}
