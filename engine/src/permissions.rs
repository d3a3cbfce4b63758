//! A file that takes the place of another must be no more open than that one was.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::{fs, io};

/// Gives `new` the owner, the group, the mode and the access list of `old`, if that exists.
pub fn copy_permissions(old: &Path, new: &Path) -> io::Result<()> {
    let Ok(metadata) = fs::metadata(old) else { return Ok(()) };
    let mut mode = metadata.mode() & 0o777;
    // Only root may give a file away, and others only to a group of their own.
    let has_group = chown(new, Some(metadata.uid()), Some(metadata.gid())).is_ok()
        || chown(new, None, Some(metadata.gid())).is_ok();
    if has_group {
        copy_access_list(old, new)?;
    } else {
        // To the old file, the members of the new group were just other users.
        mode = (mode & 0o707) | ((mode & 0o007) << 3);
    }
    if fs::metadata(new)?.mode() & 0o777 == mode {
        // Some file systems have one mode for all files, and refuse to set any.
        return Ok(());
    }
    fs::set_permissions(new, fs::Permissions::from_mode(mode))
}

#[cfg(target_os = "linux")]
fn copy_access_list(old: &Path, new: &Path) -> io::Result<()> {
    use rustix::fs::{XattrFlags, getxattr, setxattr};

    const NAME: &str = "system.posix_acl_access";
    let mut list = vec![0; 64 << 10];
    match getxattr(old, NAME, &mut list[..]) {
        Ok(length) => Ok(setxattr(new, NAME, &list[..length], XattrFlags::empty())?),
        // It has none, or its file system has none.
        Err(_) => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
fn copy_access_list(_: &Path, _: &Path) -> io::Result<()> {
    Ok(())
}
