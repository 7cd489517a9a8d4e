//! The first page of help. clap lists verbs in one run, so the groups are laid out here.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Keys", &["add", "check", "dedupe", "remove"]),
    (
        "Filters",
        &["create", "drop", "rename", "clear", "expire", "merge", "export", "import", "plan"],
    ),
    ("Upkeep", &["inspect", "compact", "verify", "recover"]),
    ("Versions", &["snapshot", "backup", "restore"]),
    ("Other", &["serve", "completions"]),
];

const EXAMPLES: &str = "  everbloom dedupe seen.db urls crawl.txt > new.txt
  everbloom add seen.db words --capacity 1M --fp-rate 0.1% words.txt
  everbloom check seen.db words --key aster
  everbloom inspect seen.db

STORE is a directory. Exit status: 0 fine, 1 a negative answer, 2 an error.
`everbloom VERB -h` shows a verb's common options, and `--help` all of them.";

pub fn grouped(command: Command) -> Command {
    let (header, literal) =
        (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut page = String::from("{about}\n\n{usage-heading} everbloom VERB STORE [FILTER] ...\n");
    for (group, names) in GROUPS {
        let _ = writeln!(page, "\n{header}{group}:{header:#}");
        for verb in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = verb.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(page, "  {literal}{:<12}{literal:#} {about}", verb.get_name());
        }
    }
    let _ = write!(page, "\n{header}Options:{header:#}\n{{options}}\n");
    let _ = write!(page, "\n{header}Examples:{header:#}\n{EXAMPLES}");
    command.help_template(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_verb_is_in_a_group() {
        for verb in crate::command().get_subcommands().map(Command::get_name) {
            assert!(GROUPS.iter().any(|(_, names)| names.contains(&verb)), "{verb}");
        }
    }

    #[test]
    fn the_arguments_are_consistent() {
        crate::command().debug_assert();
    }
}
