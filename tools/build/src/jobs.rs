//! Runs jobs side by side, as many as cargo's jobserver allows.

use std::num::NonZero;
use std::sync::{OnceLock, mpsc};
use std::{io, panic, thread};

use jobserver::{Acquired, Client};

use crate::error::{Error, Result};

enum Event<R> {
    Token(io::Result<Acquired>),
    Finished(usize, thread::Result<Result<R>>),
}

fn client() -> io::Result<Client> {
    static INHERITED: OnceLock<Option<Client>> = OnceLock::new();
    // SAFETY: the descriptors that cargo names stay open for the whole build script, and this
    // takes them once.
    match INHERITED.get_or_init(|| unsafe { Client::from_env() }) {
        Some(client) => Ok(client.clone()),
        None => Client::new(thread::available_parallelism().map_or(1, NonZero::get) - 1),
    }
}

/// The results in the order of `items`, or the error of the first that failed. None starts after a
/// failure.
pub(crate) fn map<T: Sync, R: Send + 'static>(
    items: &[T],
    job: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (sender, events) = mpsc::channel();
    let tokens = sender.clone();
    let broken = |error| Error(format!("cannot use cargo's jobserver: {error}"));
    let requests = client()
        .and_then(|it| it.into_helper_thread(move |token| drop(tokens.send(Event::Token(token)))))
        .map_err(broken)?;
    (1..items.len()).for_each(|_| requests.request_token());

    let mut results: Vec<Option<Result<R>>> = items.iter().map(|_| None).collect();
    thread::scope(|scope| {
        let (mut waiting, mut running, mut held) = (0..items.len(), 0, Vec::new());
        loop {
            // The build script itself counts as one job.
            while running <= held.len()
                && let Some(index) = waiting.next()
            {
                let (sender, job) = (sender.clone(), &job);
                let run = panic::AssertUnwindSafe(move || job(&items[index]));
                scope.spawn(move || sender.send(Event::Finished(index, panic::catch_unwind(run))));
                running += 1;
            }
            if running == 0 {
                return Ok(());
            }
            held.truncate(running - 1);
            match events.recv().expect("this function has a sender") {
                Event::Token(token) => held.push(token.map_err(broken)?),
                Event::Finished(index, outcome) => {
                    let result = outcome.unwrap_or_else(|cause| panic::resume_unwind(cause));
                    if result.is_err() {
                        waiting = 0..0;
                    }
                    results[index] = Some(result);
                    running -= 1;
                }
            }
        }
    })?;
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order() {
        let numbers: Vec<u32> = (0..100).collect();
        assert_eq!(map(&numbers, |&number| Ok(number)).unwrap(), numbers);
        assert_eq!(map(&[], |&number: &u32| Ok(number)).unwrap(), []);
    }

    #[test]
    fn the_first_failure_is_reported() {
        let job = |&number: &u32| if number < 3 { Ok(()) } else { Err(Error(number.to_string())) };
        assert_eq!(map(&[1, 2, 3, 4, 5], job).unwrap_err().to_string(), "3");
    }
}
