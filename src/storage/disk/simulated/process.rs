//! The disk traits, over the simulated machine.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::{Action, BLOCK_BYTES, Contents, Fate, Fault, Machine, Node, Operation, SimulatedDisk};
use crate::storage::disk::{Disk, DiskFile, FileId};

#[derive(Clone)]
pub(crate) struct Process {
    pub(super) disk: SimulatedDisk,
    pub(super) id: u64,
}

#[derive(PartialEq)]
enum Access {
    Read,
    Write,
    Locked,
}

struct Handle {
    process: Process,
    file: usize,
    path: PathBuf,
    access: Access,
}

impl Process {
    pub fn is_alive(&self) -> bool {
        self.disk.machine.lock().alive.contains(&self.id)
    }

    pub fn kill(&self) {
        self.disk.machine.lock().kill(self.id);
    }

    /// An operation that a fault stops before it has any effect.
    fn run<T>(
        &self,
        action: Action,
        path: &Path,
        whole: impl FnOnce(&mut Machine) -> io::Result<T>,
    ) -> io::Result<T> {
        self.run_in_part(Operation { action, path }, whole, |_, _| ())
    }

    /// An operation that does `part` in place of `whole` when a fault stops it.
    fn run_in_part<T>(
        &self,
        operation: Operation,
        whole: impl FnOnce(&mut Machine) -> io::Result<T>,
        part: impl FnOnce(&mut Machine, Fault),
    ) -> io::Result<T> {
        #[cfg(test)]
        crate::sync::checked::switch_point();
        let hook = self.disk.hook.lock().take();
        if let Some(mut hook) = hook {
            hook(operation);
            *self.disk.hook.lock() = Some(hook);
        }
        let machine = &mut *self.disk.machine.lock();
        if !machine.alive.contains(&self.id) {
            return Err(io::Error::other("the process is dead"));
        }
        if machine.sparing {
            return whole(machine);
        }
        let fault = machine.faults.remove(&machine.operations);
        machine.operations += 1;
        machine.struck += u64::from(fault.is_some());
        match fault {
            None => {}
            Some(Fault::Full) => {
                (machine.blocks_max, machine.has_filled) = (Some(machine.blocks_used()), true);
            }
            Some(Fault::LostWrite | Fault::MisdirectedWrite) => machine.silent = fault,
            Some(fault) => {
                part(machine, fault);
                match fault {
                    Fault::PowerCut => machine.cut_power(),
                    Fault::Kill => machine.kill(self.id),
                    _ => {}
                }
                return Err(Errno::IO.into());
            }
        }
        whole(machine)
    }

    fn handle(&self, file: usize, path: &Path, access: Access) -> Box<dyn DiskFile> {
        Box::new(Handle { process: self.clone(), file, path: path.into(), access })
    }
}

impl Machine {
    fn need_room(&self) -> io::Result<()> {
        if self.blocks_free() == 0 { Err(Errno::NOSPC.into()) } else { Ok(()) }
    }

    fn create(&mut self, path: &Path) -> io::Result<usize> {
        self.need_room()?;
        self.names.link(path, Node::File(self.files.len()))?;
        self.files.push(Contents::default());
        Ok(self.files.len() - 1)
    }

    fn write(&mut self, file: usize, bytes: &[u8], offset: u64) -> io::Result<()> {
        let room = self.blocks_free();
        let contents = &mut self.files[file];
        if let Some(fault) = self.silent.take() {
            contents.extend(offset + bytes.len() as u64);
            if fault == Fault::MisdirectedWrite {
                let block = self.rng.choice(contents.blocks()).unwrap_or(0);
                contents.overwrite(bytes, block * BLOCK_BYTES + offset % BLOCK_BYTES);
            }
            return Ok(());
        }
        let fitting = contents.fitting(offset, bytes.len(), room);
        contents.write(&bytes[..fitting], offset);
        if fitting < bytes.len() { Err(Errno::NOSPC.into()) } else { Ok(()) }
    }
}

impl Disk for Process {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.run(Action::Name, path, |machine| {
            if machine.names.find(path).is_err() {
                machine.need_room()?;
            }
            machine.names.make_dir(path)
        })
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.run(Action::Read, path, |Machine { names, .. }| {
            Ok(names.list(names.dir(path)?).map(|(name, _)| name.into()).collect())
        })
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let file = self.run(Action::Name, path, |machine| machine.create(path))?;
        Ok(self.handle(file, path, Access::Write))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let file = self.run(Action::Read, path, |machine| machine.names.file(path))?;
        Ok(self.handle(file, path, Access::Read))
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn DiskFile>>> {
        let file = self.run(Action::Name, path, |machine| {
            let file = machine.names.file(path).or_else(|_| machine.create(path))?;
            let free = !machine.locks.contains_key(&file);
            machine.locks.entry(file).or_insert(self.id);
            Ok(free.then_some(file))
        })?;
        Ok(file.map(|file| self.handle(file, path, Access::Locked)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.run(Action::Name, from, |machine| machine.names.rename(from, Some(to)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.run(Action::Name, path, |Machine { names, .. }| {
            names.file(path)?;
            names.rename(path, None)
        })
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.run(Action::Name, path, |Machine { names, .. }| {
            if names.list(names.dir(path)?).next().is_some() {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            names.rename(path, None)
        })
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let action = Action::SyncDir;
        self.run(action, path, |machine| {
            let dir = machine.names.dir(path)?;
            if !(machine.ignored_syncs)(Operation { action, path }) {
                machine.names.sync(dir);
            }
            Ok(())
        })
    }

    /// It comes before every change, so faults that struck it would only repeat those.
    fn id_at(&self, path: &Path) -> io::Result<FileId> {
        let file = self.disk.machine.lock().names.file(path);
        // A process that a power cut has ended cannot see what the cut took.
        let file = file.map_err(|e| if self.is_alive() { e } else { Errno::IO.into() })?;
        Ok(FileId { device: 0, inode: file as u64 })
    }

    fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        self.run(Action::Read, path, |machine| Ok(machine.blocks_free() * BLOCK_BYTES))
    }
}

impl Handle {
    fn writable(&self) -> io::Result<()> {
        if self.access == Access::Read { Err(Errno::BADF.into()) } else { Ok(()) }
    }
}

impl DiskFile for Handle {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.process.run(Action::Read, &self.path, |m| Ok(m.files[self.file].read(buffer, offset)))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.writable()?;
        self.process.run_in_part(
            Operation { action: Action::Write, path: &self.path },
            |machine| machine.write(self.file, bytes, offset),
            |machine, _| {
                let done = machine.rng.usize(..=bytes.len());
                let _ = machine.write(self.file, &bytes[..done], offset);
            },
        )
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.writable()?;
        self.process.run(Action::Write, &self.path, |machine| {
            machine.files[self.file].set_len(len);
            Ok(())
        })
    }

    fn len(&self) -> io::Result<u64> {
        self.process.run(Action::Read, &self.path, |machine| Ok(machine.files[self.file].len()))
    }

    fn id(&self) -> io::Result<FileId> {
        Ok(FileId { device: 0, inode: self.file as u64 })
    }

    fn sync(&self) -> io::Result<()> {
        let operation = Operation { action: Action::SyncFile, path: &self.path };
        let whole = |machine: &mut Machine| {
            if !(machine.ignored_syncs)(operation) {
                machine.files[self.file].sync();
            }
            Ok(())
        };
        self.process.run_in_part(operation, whole, |machine, fault| {
            if fault == Fault::Error {
                machine.files[self.file].write_back(&mut Fate::draw(&mut machine.rng));
            }
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.access == Access::Locked {
            let locks = &mut self.process.disk.machine.lock().locks;
            locks.retain(|&file, &mut holder| (file, holder) != (self.file, self.process.id));
        }
    }
}
