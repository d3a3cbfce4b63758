//! Kerberos, through the system's GSSAPI library (RFC 2744).
//!
//! The library is loaded when a job first needs it, so the program runs on machines without one.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use datax_arrow_engine::{Error, Result};
use libloading::Library;

type Handle = *mut c_void;

const CONTINUE_NEEDED: u32 = 1;
/// Mutual authentication, replay and sequence detection, confidentiality and integrity.
const FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const INITIATE: c_int = 1;

static LIBRARY: LazyLock<Result<Library>> = LazyLock::new(|| {
    // SAFETY: the library's initialisers have no preconditions.
    unsafe { Library::new("libgssapi_krb5.so.2") }.map_err(|error| {
        Error::new(error).help("install the system's Kerberos library, such as `libgssapi-krb5-2`")
    })
});

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *const u8,
}

#[repr(C)]
struct Setting {
    key: *const c_char,
    value: *const c_char,
}

#[repr(C)]
struct Settings {
    count: u32,
    first: *const Setting,
}

/// Calls a function of the library, which takes a place for its minor status first. Gives both statuses.
macro_rules! call {
    ($name:literal, $($argument:expr => $kind:ty),*) => {{
        let library = LIBRARY.as_ref().map_err(Error::clone)?;
        let function = library.get::<unsafe extern "C" fn(*mut u32, $($kind),*) -> u32>($name).map_err(Error::new)?;
        let mut minor = 0;
        (function(&mut minor, $($argument),*), minor)
    }};
}

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_ptr() }
    }

    /// Runs `fill` on an empty buffer, and takes out what the library has put there.
    fn filled_by<T>(fill: impl FnOnce(*mut Self) -> Result<T>) -> Result<(T, Vec<u8>)> {
        let mut buffer = Self { length: 0, bytes: null() };
        let outcome = fill(&mut buffer)?;
        if buffer.bytes.is_null() {
            return Ok((outcome, Vec::new()));
        }
        // SAFETY: the library has allocated so many bytes there, and they are copied before their release.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.bytes, buffer.length).to_vec();
            let _ = call!(b"gss_release_buffer", &mut buffer => *mut Buffer);
            Ok((outcome, bytes))
        }
    }
}

/// The major status, unless it is that of an error.
fn checked((major, minor): (u32, u32)) -> Result<u32> {
    if major >> 16 == 0 {
        return Ok(major);
    }
    let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
    // SAFETY: every pointer is valid for the call, and a null one stands for the default mechanism.
    let (_, text) = Buffer::filled_by(|text| unsafe {
        Ok(
            call!(b"gss_display_status", status => u32, kind => c_int, null() => *const c_void, &mut 0 => *mut u32, text => *mut Buffer),
        )
    })?;
    Err(Error::new(format!("Kerberos: {}", String::from_utf8_lossy(&text)))
        .help("run `kinit`, or check `kerberosPrincipal`, its keytab and `metastorePrincipal`"))
}

/// One login. Each handle is null, or the library's until this is dropped.
pub(super) struct Context {
    service: Handle,
    client: Handle,
    credentials: Handle,
    context: Handle,
}

// SAFETY: the handles belong to no thread, and all use of them goes through `&mut self`.
unsafe impl Send for Context {}

impl Context {
    /// Without a `keytab`, the ticket cache is used.
    pub fn new(service: &str, principal: Option<&str>, keytab: Option<&str>) -> Result<Self> {
        let mut login = Self {
            service: null_mut(),
            client: null_mut(),
            credentials: null_mut(),
            context: null_mut(),
        };
        for (name, handle) in [(Some(service), &mut login.service), (principal, &mut login.client)]
        {
            let Some(name) = name else { continue };
            // SAFETY: the name outlives the call. Without a type, it is read as a principal's.
            checked(unsafe {
                call!(b"gss_import_name", &Buffer::of(name.as_bytes()) => *const Buffer, null() => *const c_void, handle => *mut Handle)
            })?;
        }
        let keytab = keytab.map(CString::new).transpose().map_err(Error::new)?;
        // A cache of its own leaves the user's tickets alone.
        let settings = keytab.iter().flat_map(|keytab| {
            [(c"client_keytab", keytab.as_c_str()), (c"ccache", c"MEMORY:datax-arrow")]
        });
        let settings = Vec::from_iter(
            settings.map(|(key, value)| Setting { key: key.as_ptr(), value: value.as_ptr() }),
        );
        let store = Settings { count: settings.len() as u32, first: settings.as_ptr() };
        // SAFETY: the settings and their texts outlive the call, and each null is one that it allows.
        checked(unsafe {
            call!(
                b"gss_acquire_cred_from",
                login.client => Handle, u32::MAX => u32, null() => *const c_void, INITIATE => c_int,
                if settings.is_empty() { null() } else { &store } => *const Settings,
                &mut login.credentials => *mut Handle, null_mut() => *mut Handle, null_mut() => *mut u32
            )
        })?;
        Ok(login)
    }

    /// Takes the server's token. Gives ours, and whether the login is established with it.
    pub fn step(&mut self, token: &[u8]) -> Result<(Vec<u8>, bool)> {
        // SAFETY: the handles are live, the token outlives the call, and each null is one that it allows.
        let (status, token) = Buffer::filled_by(|output| unsafe {
            Ok(call!(
                b"gss_init_sec_context",
                self.credentials => Handle, &mut self.context => *mut Handle, self.service => Handle,
                null() => *const c_void, FLAGS => u32, 0 => u32, null() => *const c_void,
                &Buffer::of(token) => *const Buffer, null_mut() => *mut Handle, output => *mut Buffer,
                null_mut() => *mut u32, null_mut() => *mut u32
            ))
        })?;
        Ok((token, checked(status)? & CONTINUE_NEEDED == 0))
    }

    pub fn wrap(&mut self, message: &[u8], encrypts: bool) -> Result<Vec<u8>> {
        // SAFETY: as in `step`.
        let (status, wrapped) = Buffer::filled_by(|output| unsafe {
            Ok(call!(
                b"gss_wrap",
                self.context => Handle, encrypts.into() => c_int, 0 => u32,
                &Buffer::of(message) => *const Buffer, null_mut() => *mut c_int, output => *mut Buffer
            ))
        })?;
        checked(status).map(|_| wrapped)
    }

    pub fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>> {
        // SAFETY: as in `step`.
        let (status, message) = Buffer::filled_by(|output| unsafe {
            Ok(call!(
                b"gss_unwrap",
                self.context => Handle, &Buffer::of(wrapped) => *const Buffer, output => *mut Buffer,
                null_mut() => *mut c_int, null_mut() => *mut u32
            ))
        })?;
        match checked(status)? {
            0 => Ok(message),
            _ => Err(Error::transient("a message has come twice, or out of its order")),
        }
    }

    fn release(&mut self) -> Result<()> {
        // SAFETY: each takes a live or a null handle, and leaves it null.
        unsafe {
            let _ = call!(b"gss_delete_sec_context", &mut self.context => *mut Handle, null_mut() => *mut Buffer);
            let _ = call!(b"gss_release_cred", &mut self.credentials => *mut Handle);
            let _ = call!(b"gss_release_name", &mut self.service => *mut Handle);
            let _ = call!(b"gss_release_name", &mut self.client => *mut Handle);
        }
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // It fails only without the library, and then there is nothing to release.
        let _ = self.release();
    }
}
