//! Tells what a toolchain put into a program from what the program's authors wrote.

use std::sync::Arc;

/// Go's packages of locks and atomics. They go by name, since `-trimpath` leaves no telling path.
const GO_SYNC: [&str; 5] = [
    "sync.",
    "sync/atomic.",
    "internal/sync.",
    "internal/runtime/atomic.",
    "runtime/internal/atomic.",
];

/// Whether this code comes from the headers and libraries that compilers inline from.
pub fn is_standard(file: &str, function: impl FnOnce() -> Option<Arc<str>>) -> bool {
    const FOLDERS: [&str; 6] =
        ["/rustc/", "/rustlib/src/", "/usr/include/", "/include/c++/", "/lib/gcc", "/lib/clang/"];
    // The crates that Rust's own library is built on, such as the one behind `HashMap`.
    const RUST_DEPENDENCIES: &str = "/rust/deps/";
    FOLDERS.iter().any(|folder| file.contains(folder))
        || file.starts_with(RUST_DEPENDENCIES)
        || (file.ends_with(".go") && function().is_some_and(|name| is_go_sync(&name)))
}

/// Whether nobody means the insides of this type when they name a field.
pub fn is_opaque(type_name: &str) -> bool {
    const STEMS: [&str; 14] = [
        "Atomic",
        "AtomicBool",
        "AtomicCell",
        "AtomicI",
        "AtomicIsize",
        "AtomicPtr",
        "AtomicU",
        "AtomicUsize",
        "Condvar",
        "Mutex",
        "Once",
        "atomic",
        "atomic_flag",
        "once_flag",
    ];
    let generic = type_name.split_once('<').map_or(type_name, |(generic, _)| generic);
    STEMS.contains(&generic.trim_end_matches(char::is_numeric)) || is_go_sync(type_name)
}

/// Whether this is a library's type of lock.
pub fn is_lock(type_name: &str) -> bool {
    const C: [&str; 5] =
        ["pthread_barrier_t", "pthread_cond_t", "pthread_mutex_t", "pthread_rwlock_t", "sem_t"];
    const CPP: [&str; 7] = [
        "condition_variable",
        "mutex",
        "recursive_mutex",
        "recursive_timed_mutex",
        "shared_mutex",
        "shared_timed_mutex",
        "timed_mutex",
    ];
    const GO: [&str; 2] = ["sync.Mutex", "sync.RWMutex"];
    C.iter().chain(&CPP).chain(&GO).any(|&name| name == type_name)
}

/// Whether all of this wrapper but its value is a lock.
pub fn is_guard(type_name: &str) -> bool {
    type_name.starts_with("Mutex<") || type_name.starts_with("RwLock<")
}

/// Whether this type holds one value of the program's, somewhere among its private parts.
pub fn is_wrapper(type_name: &str) -> bool {
    const GENERICS: [&str; 14] = [
        "CachePadded",
        "Lazy",
        "LazyLock",
        "ManuallyDrop",
        "MaybeUninit",
        "Mutex",
        "Once",
        "OnceCell",
        "OnceLock",
        "Option",
        "RwLock",
        "SyncUnsafeCell",
        "UnsafeCell",
        "optional",
    ];
    type_name.split_once('<').is_some_and(|(generic, _)| GENERICS.contains(&generic))
}

/// Whether this is a function of the C library's locks, under any of its aliases, or of Go's.
pub fn is_locking(symbol: &[u8]) -> bool {
    const FAMILIES: [&str; 10] = [
        "internal/sync.(*Mutex).",
        "new_sem_",
        "pthread_barrier_",
        "pthread_cond_",
        "pthread_mutex_",
        "pthread_rwlock_",
        "pthread_spin_",
        "runtime.(*waitq).",
        "runtime.chan",
        "sync.(*Mutex).",
    ];
    const FUNCTIONS: [&str; 12] = [
        "mtx_lock",
        "mtx_trylock",
        "runtime.lock2",
        "runtime.recv",
        "runtime.selectgo",
        "runtime.send",
        "runtime.unlock2",
        "sem_clockwait",
        "sem_post",
        "sem_timedwait",
        "sem_trywait",
        "sem_wait",
    ];
    let name = &symbol[symbol.iter().take_while(|&&byte| byte == b'_').count()..];
    FAMILIES.iter().any(|family| name.starts_with(family.as_bytes()))
        || FUNCTIONS.iter().any(|function| name == function.as_bytes())
}

/// Whether this is a helper such as `__aarch64_ldadd8_relax`. Unless they are told that the CPU
/// has LSE, GCC, Clang and rustc call one for each atomic update.
pub fn is_outlined_atomic(function: &str) -> bool {
    ["__aarch64_cas", "__aarch64_ld", "__aarch64_swp"].iter().any(|op| function.starts_with(op))
}

fn is_go_sync(name: &str) -> bool {
    // A module's path, such as `sync.example.com/agent`, may begin in the same way.
    let generic = name.split_once('[').map_or(name, |(generic, _)| generic);
    GO_SYNC.iter().any(|package| generic.strip_prefix(package).is_some_and(|it| !it.contains('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_go_module_is_not_standard_for_beginning_like_sync() {
        assert!(is_opaque("sync/atomic.Pointer[example.com/shop.Cart]"));
        assert!(!is_opaque("sync.example.com/agent.Stats"));
    }
}
