use crate::support::Scratch;

#[test]
fn no_arguments_give_the_help_and_status_2() {
    Scratch::new().run("").fails("Examples:").prints("");
}

#[test]
fn completions_know_the_verbs() {
    for shell in ["bash", "zsh", "fish"] {
        Scratch::new().run(&format!("completions {shell}")).ok().shows("completions");
    }
}
