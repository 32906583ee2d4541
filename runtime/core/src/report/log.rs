//! Prints `tracing` events on standard error, if `HSA_LOG` or a C client asks for them.
//!
//! The usual subscriber keeps a thread-local buffer. Registering its destructor takes the dynamic
//! loader's lock, which deadlocks when a library that is being opened waits for one of our threads.

use std::fmt::{self, Write as _};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Instant;

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::sync::{ProcessLock, rank};

const VARIABLE: &str = "HSA_LOG";

/// The targets of the packets that the runtime writes itself.
pub const AQL: &str = "hsa::aql";
pub const SDMA: &str = "hsa::sdma";

/// Takes a whole line.
pub type Stream = Box<dyn Fn(&str) + Send>;

static TOPICS: AtomicU8 = AtomicU8::new(0);
static STREAM: ProcessLock<Option<Stream>, { rank::LOG }> = ProcessLock::new();

/// Also logs the topics whose bits are set, to `stream` or else to standard error. The bits are
/// those of `hsa_amd_log_flag_t`: AQL packets, SDMA packets, and events of the level `info` or above.
pub fn choose_topics(topics: u8, stream: Option<Stream>) {
    if topics | TOPICS.load(Ordering::Relaxed) != 0 {
        *STREAM.lock() = stream;
        TOPICS.store(topics, Ordering::Relaxed);
        install(LevelFilter::OFF);
        tracing::callsite::rebuild_interest_cache();
    }
}

fn is_chosen(metadata: &Metadata<'_>) -> bool {
    let bit = match metadata.target() {
        AQL => 1,
        SDMA => 2,
        _ if *metadata.level() <= Level::INFO => 4,
        _ => 0,
    };
    TOPICS.load(Ordering::Relaxed) & bit != 0
}

/// Does nothing if there is a subscriber already.
fn install(level: LevelFilter) {
    _ = tracing::subscriber::set_global_default(Printer { level, start: Instant::now() });
}

/// Reads the variable, once. A program that has a global subscriber of its own keeps it.
pub fn start() {
    // Not a `Once`, which a fork can leave running for good.
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.swap(true, Ordering::Relaxed) {
        let text = std::env::var_os(VARIABLE).unwrap_or_default();
        let level = match text.to_string_lossy().trim() {
            "" => LevelFilter::OFF,
            "1" => LevelFilter::DEBUG,
            text => text.parse().unwrap_or_else(|_| {
                let expected = "off, error, warn, info, debug or trace";
                say(format_args!("{VARIABLE}={text:?} is ignored: expected {expected}"));
                LevelFilter::OFF
            }),
        };
        if level != LevelFilter::OFF {
            install(level);
        }
    }
}

/// Writes a line to standard error, in one piece.
pub fn say(line: impl fmt::Display) {
    let line = format!("hsa: {line}\n");
    // Only the stream's descriptor is used, since a fork can leave its lock held for good.
    _ = nix::unistd::write(std::io::stderr(), line.as_bytes());
}

/// As [`say`], unless `said` is set, which it is afterwards.
pub fn say_once(said: &AtomicBool, line: impl fmt::Display) {
    // Relaxed: it guards no data.
    if !said.swap(true, Ordering::Relaxed) {
        say(line);
    }
}

struct Printer {
    level: LevelFilter,
    start: Instant,
}

impl Subscriber for Printer {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let is_ours = matches!(
            metadata.target().split("::").next(),
            Some("hsa" | "hsa_core" | "hsa_runtime64")
        );
        is_ours && metadata.is_event() && (*metadata.level() <= self.level || is_chosen(metadata))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(if TOPICS.load(Ordering::Relaxed) == 0 { self.level } else { LevelFilter::TRACE })
    }

    fn event(&self, event: &Event<'_>) {
        let thread = nix::unistd::gettid();
        let seconds = self.start.elapsed().as_secs_f64();
        let mut line = format!("[{seconds:.6} {thread} {}]", event.metadata().level());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        let to_stream = || STREAM.lock().as_ref().map(|write| write(&format!("hsa: {line}\n")));
        let is_chosen = is_chosen(event.metadata());
        let has_stream = is_chosen && to_stream().is_some();
        if *event.metadata().level() <= self.level || (is_chosen && !has_stream) {
            say(line);
        }
    }

    // No span is enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
