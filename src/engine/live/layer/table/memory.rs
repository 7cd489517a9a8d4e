//! A table in memory, and its place in the memory budget.

use std::sync::Arc;

use crate::filter::table::{Table, TableMut};
use crate::storage::budget::{Account, Charge};
use crate::sync::Mutex;

/// The table's pages are valid for as long as this lives.
pub(crate) struct Memory {
    table: Arc<Table>,
    charges: Mutex<Charges>,
}

struct Charges {
    /// As a layer. A buffer has none.
    reserved: Option<Charge>,
    /// What it has grown by beyond that, and what only a checkpoint can free.
    buffered: Option<Charge>,
}

impl Drop for Memory {
    fn drop(&mut self) {
        // A sleeping thread's shortcut must not keep the memory.
        self.table.release();
    }
}

impl Memory {
    #[inline]
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }
}

/// The same, for the writer.
pub(crate) struct MemoryMut {
    pub writer: TableMut,
    pub memory: Arc<Memory>,
    /// The bytes that are charged for.
    charged: u64,
}

impl MemoryMut {
    pub fn new(writer: TableMut, reserved: Option<Charge>) -> Self {
        let charged = reserved.as_ref().map_or(0, Charge::bytes);
        let charges = Mutex::new(Charges { reserved, buffered: None });
        Self {
            memory: Arc::new(Memory { table: writer.shared().clone(), charges }),
            writer,
            charged,
        }
    }

    /// Accounts for its growth.
    #[inline]
    pub fn charge(&mut self, account: &Arc<Account>) {
        if self.writer.bytes() > self.charged {
            self.fits(account);
        }
    }

    /// Whether the budget has room for all of it as a layer. What it has no room for counts as
    /// buffered, so that a checkpoint soon comes, and takes the table out of memory.
    pub fn fits(&mut self, account: &Arc<Account>) -> bool {
        let (bytes, mut charges) = (self.writer.bytes(), self.memory.charges.lock());
        let Charges { reserved, buffered } = &mut *charges;
        *buffered = None;
        let mut excess = bytes.saturating_sub(reserved.as_ref().map_or(0, Charge::bytes));
        if let Some(reserved) = reserved.as_mut().filter(|_| excess > 0)
            && let Some(more) = account.budget().reserve_layer(excess)
        {
            reserved.join(more);
            excess = 0;
        }
        if excess > 0 {
            buffered.insert(account.charge()).set(excess);
        }
        self.charged = bytes;
        excess == 0
    }
}
