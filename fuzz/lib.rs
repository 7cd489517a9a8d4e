//! What the targets for files share. Their checks are in `src/simulation`.

/// Puts valid inputs into the corpus, which is the first argument.
pub fn seed_corpus(samples: Vec<Vec<u8>>) {
    let corpus = std::env::args_os().nth(1).map(std::path::PathBuf::from);
    let Some(corpus) = corpus.filter(|path| path.is_dir()) else { return };
    for (number, sample) in samples.into_iter().enumerate() {
        std::fs::write(corpus.join(format!("sample-{number}")), sample).expect("it is writable");
    }
}
