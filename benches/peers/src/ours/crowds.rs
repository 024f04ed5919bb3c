//! loopwright's servers for heavy work beside small requests. They do nothing to be fair.

use std::io;
use std::time::Instant;

use anyhow::Result;
use loopwright::{Bytes, Context, Handler, TimerId};

use super::servers::serve;
use crate::contestant::{ANY_PORT, ORDER, next_tick};
use crate::job::Job;

struct Download(Bytes);

impl Handler for Download {
    fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
        match input {
            [ORDER, ..] => self.on_writable(cx)?,
            _ => _ = cx.write(input),
        }
        Ok(input.len())
    }

    fn on_writable(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while cx.is_writable() {
            cx.write_shared(&self.0);
        }
        Ok(())
    }
}

pub fn downloads(job: &Job) -> Result<()> {
    let chunk = Bytes::from(vec![ORDER; job.work.size]);
    serve(ANY_PORT, move || Download(chunk.clone()))
}

/// Holds the time from which the ticks count.
struct Alarms(Instant);

impl Handler for Alarms {
    fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
        if let [ORDER, ..] = input {
            let tick = next_tick(self.0);
            input.iter().for_each(|_| _ = cx.set_timer_at(tick, 0));
        } else {
            cx.write(input);
        }
        Ok(input.len())
    }

    fn on_timer(&mut self, cx: &mut Context<'_>, _: TimerId) -> io::Result<()> {
        cx.write(&[ORDER]);
        Ok(())
    }
}

pub fn timers(_: &Job) -> Result<()> {
    let start = Instant::now();
    serve(ANY_PORT, move || Alarms(start))
}
