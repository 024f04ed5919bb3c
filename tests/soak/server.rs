//! The server under test, and the parent's handle on it.

use loopwright::{Context, EventLoopGroup, Handler};
use std::alloc::System;
use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const LOOPS: usize = 2;
const READS_BETWEEN_MIGRATIONS: u32 = 7;
/// Tables and lists keep their largest size, and a long run meets larger peaks than the first wave.
pub const TABLE_GROWTH_BYTES: u64 = LOOPS as u64 * 512 * 1024;

#[global_allocator]
static HEAP: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

struct Wanderer(u32);

impl Handler for Wanderer {
    fn on_read(&mut self, cx: &mut Context<'_>, input: &[u8]) -> io::Result<usize> {
        self.0 += 1;
        let mut count = input.len();
        if self.0 == READS_BETWEEN_MIGRATIONS {
            // Half of this input travels unread, and the other half as queued output.
            count /= 2;
            let next = (cx.index() + 1) % LOOPS;
            cx.migrate(next, |_| Self(0));
        }
        cx.write(&input[..count]);
        Ok(count)
    }
}

/// Answers each line on stdin with a report, once no channel is left.
pub fn serve(sockets: u64) {
    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count() as u64;
    let group = EventLoopGroup::new(LOOPS).unwrap();
    println!("{}", group.listen("127.0.0.1:0", |_| Wanderer(0)).unwrap());
    let limit = descriptors() + sockets;
    rlimit::Resource::NOFILE.set(limit, limit).unwrap();
    for _ in io::stdin().lines() {
        let sum = |pick: fn(loopwright::Metrics) -> u64| -> u64 {
            group.loops().iter().map(|handle| pick(handle.metrics())).sum()
        };
        let start = Instant::now();
        while sum(|it| it.open_channels) > 0 {
            assert!(start.elapsed() < Duration::from_secs(60), "channels outlived their clients");
            thread::sleep(Duration::from_millis(100));
        }
        thread::sleep(Duration::from_secs(1));
        assert_eq!(sum(|it| it.buffered_bytes + it.pending_closes + it.panics), 0);
        let migrations = sum(|it| it.handovers);
        println!(
            "{} {} {migrations} {}",
            descriptors(),
            HEAP.allocated(),
            sum(|it| it.accept_errors)
        );
    }
}

#[derive(Debug)]
pub struct Report {
    pub descriptors: u64,
    pub heap_bytes: u64,
    pub migrations: u64,
    pub accept_errors: u64,
}

pub struct Child {
    pub address: SocketAddr,
    process: std::process::Child,
    lines: io::Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub fn start(sockets: u64) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["serve", &sockets.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { address: lines.next().unwrap().unwrap().parse().unwrap(), process, lines }
    }

    pub fn report(&mut self) -> Report {
        writeln!(self.process.stdin.as_ref().unwrap()).unwrap();
        let line = self.lines.next().expect("the server has died").unwrap();
        let numbers = Vec::from_iter(line.split(' ').map(|number| number.parse().unwrap()));
        let [descriptors, heap_bytes, migrations, accept_errors] = numbers.try_into().unwrap();
        Report { descriptors, heap_bytes, migrations, accept_errors }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // This closes its stdin, at which it ends.
        self.process.wait().unwrap();
    }
}
