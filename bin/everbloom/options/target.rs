//! The filter that `create`, `add` and `dedupe` make if it is missing.

use std::path::Path;
use std::time::Duration;

use everbloom::internal::{Edit, Editor};
use everbloom::{Durability, Error, Filter, FilterConfig, Options, Store};

use crate::console::failure::{Failure, Result};
use crate::options::filter::FilterOptions;
use crate::options::parse;
use crate::options::store::WriteStore;

/// No verb reports success before it has closed the store, so no batch needs to wait for a sync.
const DURABILITY: Durability = Durability::Interval(Duration::from_millis(100));

#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    pub store: WriteStore,

    /// The filter's name
    #[arg(value_name = "FILTER", value_parser = parse::name)]
    pub name: String,

    #[command(flatten)]
    options: FilterOptions,

    /// Copy the settings not given here, and the seed, from another filter in the store
    #[arg(long, value_name = "FILTER", help_heading = "Filter", hide_short_help = true)]
    like: Option<String>,
}

impl Target {
    /// Opens or creates the store, for a verb whose work is to make the filter.
    pub fn open_to_create(&self) -> Result<(Editor, FilterConfig)> {
        self.open(Editor::open, || Ok(()))
    }

    /// Opens or creates the store, for a verb that makes the filter only on the way.
    pub fn open_for_keys(&self) -> Result<(Editor, FilterConfig)> {
        self.open(Editor::open, || self.refuse_file_as_name())
    }

    /// Like [`Self::open_for_keys`], for a verb that cannot work through another writer.
    pub fn hold_for_keys(&self) -> Result<(Store, FilterConfig)> {
        let hold = |options: Options, path: &Path| options.open_existing(path).map(Editor::from);
        let (editor, config) = self.open(hold, || self.refuse_file_as_name())?;
        Ok((editor.store().expect("it was opened here").clone(), config))
    }

    /// The filter if it exists, read-only, and the settings to make it with. It refuses what
    /// [`Self::open_for_keys`] would.
    pub fn look_for_keys(&self) -> Result<(Option<Filter>, FilterConfig)> {
        let Some(store) = self.store.open_read_only()? else {
            if self.like.is_some() {
                return Err(Error::StoreNotFound(self.store.path.clone()).into());
            }
            self.refuse_file_as_name()?;
            return Ok((None, self.options.config()));
        };
        let config = self.config_in(&mut store.clone().into(), || self.refuse_file_as_name())?;
        let exists = store.filter_names().contains(&self.name);
        Ok((exists.then(|| store.filter(&self.name, config.clone())).transpose()?, config))
    }

    /// A new store in another place, with this one's options.
    pub fn open_scratch(&self, path: &Path) -> Result<Store> {
        Ok(self.store.options().durability(DURABILITY).auto_compact(false).open(path)?)
    }

    /// A command that is refused leaves no empty store behind.
    fn open(
        &self,
        reach: impl Fn(Options, &Path) -> everbloom::Result<Editor>,
        may_create: impl Fn() -> Result<()>,
    ) -> Result<(Editor, FilterConfig)> {
        let durable = |options: Options| options.durability(DURABILITY);
        let existing = self.store.locking(|options, path| match reach(durable(options), path) {
            Err(Error::StoreNotFound(_)) if self.like.is_none() => Ok(None),
            opened => opened.map(Some),
        })?;
        let Some(mut editor) = existing else {
            may_create()?;
            let config = self.options.config();
            everbloom::plan(&config)?;
            let store = self.store.locking(|options, path| durable(options).open(path))?;
            return Ok((store.into(), config));
        };
        let config = self.config_in(&mut editor, may_create)?;
        Ok((editor, config))
    }

    fn config_in(
        &self,
        editor: &mut Editor,
        may_create: impl Fn() -> Result<()>,
    ) -> Result<FilterConfig> {
        if let Err(Error::FilterNotFound(_)) = editor.apply(&self.name, Edit::Look) {
            may_create()?;
        }
        match &self.like {
            Some(like) => Ok(self.options.config().or(editor.apply(like, Edit::Look)?.config)),
            None => Ok(self.options.config()),
        }
    }

    fn refuse_file_as_name(&self) -> Result<()> {
        let name = &self.name;
        if name == "-" || Path::new(name).metadata().is_ok_and(|file| !file.is_dir()) {
            return Err(Failure::new(format_args!(
                "{name:?} names a file, and no filter; put the filter's name before it, \
                 or make a filter of that name with `everbloom create`"
            )));
        }
        Ok(())
    }
}
