//! Files that hold passwords, keys and certificates. No error repeats what is in one.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Several times a bundle of every public CA.
const LARGEST_FILE: u64 = 4 << 20;

/// The most that MQTT can carry.
const LONGEST_PASSWORD: usize = u16::MAX as usize;

/// The file's bytes, or what to tell the user.
pub fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(format!("{} is over 4 MiB: is it the right file?", path.display()));
    }
    Ok(bytes)
}

/// The file's text, less its trailing line ending and nothing else.
pub fn read_password(path: &Path) -> Result<String, String> {
    let (bytes, file) = (read_file(path)?, path.display());
    let text = std::str::from_utf8(&bytes)
        .map_err(|_| format!("the password in {file} is not UTF-8: save it as UTF-8"))?;
    let password = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
    if password.len() > LONGEST_PASSWORD {
        return Err(format!(
            "{file} is too long for a password: the most is {LONGEST_PASSWORD} bytes"
        ));
    }
    Ok(password.to_owned())
}
