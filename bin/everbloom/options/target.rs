//! The filter that `create`, `add` and `dedupe` make if it is missing.

use std::path::Path;
use std::time::Duration;

use everbloom::internal::{Edit, Editor};
use everbloom::{Durability, Error, Filter, FilterConfig, KeyForm, Options, Store};

use crate::console::failure::{Failure, Result};
use crate::options::filter::FilterOptions;
use crate::options::key_form::with_form;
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

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The verb's work is to make the filter.
    Create,
    /// It makes the filter only on the way.
    Keys,
    /// It makes one in the place of any that exists.
    Replace,
}

impl Target {
    /// Opens or creates the store, or reaches its writer. It also gives the filter's settings.
    pub fn open(&self, form: KeyForm, purpose: Purpose) -> Result<(Editor, FilterConfig)> {
        self.open_by(Editor::open, form, purpose)
    }

    /// Like [`Self::open`], for a verb that cannot work through another writer.
    pub fn hold_for_keys(&self, form: KeyForm) -> Result<(Store, FilterConfig)> {
        let hold = |options: Options, path: &Path| options.open_existing(path).map(Editor::from);
        let (editor, config) = self.open_by(hold, form, Purpose::Keys)?;
        Ok((editor.store().expect("it was opened here").clone(), config))
    }

    /// The filter if it exists, read-only, and the settings to make it with. It refuses what
    /// [`Self::open`] would.
    pub fn look_for_keys(&self, form: KeyForm) -> Result<(Option<Filter>, FilterConfig)> {
        let Some(store) = self.store.open_read_only()? else {
            if self.like.is_some() {
                return Err(Error::StoreNotFound(self.store.path.clone()).into());
            }
            return Ok((None, self.config_in(None, form, Purpose::Keys)?));
        };
        let config = self.config_in(Some(&mut store.clone().into()), form, Purpose::Keys)?;
        let exists = store.filter_names().contains(&self.name);
        Ok((exists.then(|| store.filter(&self.name, config.clone())).transpose()?, config))
    }

    /// A new store in another place, with this one's options.
    pub fn open_scratch(&self, path: &Path) -> Result<Store> {
        Ok(self.store.options().durability(DURABILITY).auto_compact(false).open(path)?)
    }

    /// A command that is refused leaves no empty store behind.
    fn open_by(
        &self,
        reach: fn(Options, &Path) -> everbloom::Result<Editor>,
        form: KeyForm,
        purpose: Purpose,
    ) -> Result<(Editor, FilterConfig)> {
        let durable = |options: Options| options.durability(DURABILITY);
        match self.store.locking(|options, path| reach(durable(options), path)) {
            Err(Error::StoreNotFound(_)) if self.like.is_none() => {
                let config = self.config_in(None, form, purpose)?;
                everbloom::plan(&config)?;
                let store = self.store.locking(|options, path| durable(options).open(path))?;
                Ok((store.into(), config))
            }
            reached => {
                let mut editor = reached?;
                self.config_in(Some(&mut editor), form, purpose).map(|config| (editor, config))
            }
        }
    }

    /// The settings to open or make the filter with, in a store that may not exist yet.
    fn config_in(
        &self,
        mut editor: Option<&mut Editor>,
        form: KeyForm,
        purpose: Purpose,
    ) -> Result<FilterConfig> {
        let mut look = |name| editor.as_mut().map(|it| it.apply(name, Edit::Look)).transpose();
        let old = match look(&self.name) {
            Err(Error::FilterNotFound(_)) => None,
            found => found?,
        };
        if old.is_none() && purpose != Purpose::Create {
            self.refuse_file_as_name()?;
        }
        let model = self.like.as_ref().map_or(Ok(None), |like| look(like))?;
        let config = self.options.config();
        let config = model.iter().fold(config, |config, model| config.or(model.config.clone()));
        // For a filter that stays, the form applies to this call's keys alone.
        if old.is_some() && purpose == Purpose::Keys {
            return Ok(config);
        }
        Ok(with_form(config, form, model.or(old).map(|it| it.command_form).unwrap_or_default()))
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
