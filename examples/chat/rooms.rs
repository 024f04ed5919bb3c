//! A connection names a room, moves to the loop that owns it, and is a member there.

use loopwright::codec::{Decoded, Decoder, FrameHandler, Framed, Lines};
use loopwright::{Address, Bytes, ChannelId, CloseReason, Context, EventLoopGroup, Listen};
use std::collections::{HashMap, HashSet};
use std::io;

const MAX_NAME_BYTES: usize = 1024;
const MAX_LINE_BYTES: usize = 1024 * 1024;

/// Passing on a line that was cut short does no harm, so the last one needs no ending.
const LINES: Lines = Lines::new().allow_unterminated();

/// One loop's rooms by name. None is empty.
pub type Rooms = HashMap<Box<[u8]>, HashSet<ChannelId>>;

pub fn listen(group: &EventLoopGroup<Rooms>, address: &str) -> io::Result<Address> {
    // A member's backlog comes from the others, so holding back its own lines would not help.
    let listen = Listen::from(address).configure(|settings| settings.pause_when_unwritable(false));
    group.listen(listen, |_peer| Framed::new(LINES.max_len(MAX_NAME_BYTES), Visitor))
}

struct Visitor;

impl FrameHandler<Lines, Rooms> for Visitor {
    fn on_frame(&mut self, cx: &mut Context<'_, Rooms>, line: &[u8]) -> io::Result<()> {
        // What cannot be seen must not make it a different room.
        let name = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if name.is_empty() || name.iter().any(u8::is_ascii_control) {
            cx.write(b"error: the first line must name a room, without control characters\n");
            cx.close();
            return Ok(());
        }
        let (owner, room) = (cx.group().route(name).index(), name.into());
        cx.migrate(owner, |_| {
            Framed::new(WholeLines(LINES.max_len(MAX_LINE_BYTES)), Member { room })
        });
        Ok(())
    }

    fn on_decode_error(&mut self, cx: &mut Context<'_, Rooms>, error: &io::Error) {
        writeln!(cx, "error: {error}");
    }
}

struct Member {
    room: Box<[u8]>,
}

impl FrameHandler<WholeLines, Rooms> for Member {
    fn on_open(&mut self, cx: &mut Context<'_, Rooms>) -> io::Result<()> {
        let id = cx.id();
        cx.state().entry(self.room.clone()).or_default().insert(id);
        cx.write(&[b"joined ", &*self.room, b"\n"].concat());
        Ok(())
    }

    fn on_frame(&mut self, cx: &mut Context<'_, Rooms>, lines: &[u8]) -> io::Result<()> {
        // A last line without an ending would run into the next member's.
        let ending: &[u8] = if lines.ends_with(b"\n") { b"" } else { b"\n" };
        let (lines, sender) = (Bytes::from([lines, ending].concat()), cx.id());
        let (rooms, io) = cx.split();
        // All members get this one buffer. The loop copies it only if it is under 512 bytes.
        for &id in rooms[&self.room].iter().filter(|&&id| id != sender) {
            if let Some(mut member) = io.channel(id) {
                member.write_shared(&lines);
            }
        }
        Ok(())
    }

    fn on_decode_error(&mut self, cx: &mut Context<'_, Rooms>, error: &io::Error) {
        writeln!(cx, "error: {error}");
    }

    fn on_close(&mut self, cx: &mut Context<'_, Rooms>, _: CloseReason) {
        let (id, rooms) = (cx.id(), cx.state());
        let Some(members) = rooms.get_mut(&self.room) else { return };
        members.remove(&id);
        if members.is_empty() {
            rooms.remove(&self.room);
        }
    }
}

/// All the complete lines that have arrived, with their endings, so that they share one buffer.
struct WholeLines(Lines);

impl Decoder for WholeLines {
    type Frame<'a> = &'a [u8];

    fn decode<'a>(&'a mut self, input: &'a [u8]) -> Decoded<&'a [u8]> {
        let Some((_, mut len)) = self.0.decode(input)? else { return Ok(None) };
        // A line that is too long is met again by the next call, after these have gone out.
        while len < input.len()
            && let Ok(Some((_, more))) = self.0.decode(&input[len..])
        {
            len += more;
        }
        Ok(Some((&input[..len], len)))
    }

    fn decode_last<'a>(&'a mut self, rest: &'a [u8]) -> io::Result<Option<&'a [u8]>> {
        Ok(self.0.decode_last(rest)?.map(|_| rest))
    }
}
