//! Runs the command in an environment that the test alone decides.

use std::process::Command;

use serde_json::Value;

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn hsa(variables: &[(&str, &str)], arguments: &[&str]) -> Outcome {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hsa"));
    let output = command.env_clear().envs(variables.iter().copied()).args(arguments).output();
    let output = output.unwrap();
    Outcome {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Outcome {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Checks the status, and that the output has each text. Runs of spaces count as one.
    #[track_caller]
    pub fn expect(&self, status: i32, texts: &[&str]) {
        let output = format!("{}{}", self.stdout, self.stderr);
        let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(self.status, Some(status), "{output}");
        for text in texts {
            assert!(words.contains(text), "no {text:?} in\n{output}");
        }
    }
}
