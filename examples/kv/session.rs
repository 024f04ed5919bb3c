//! A client's connection: each command runs on the loop that owns its key.

use super::answer::{Answer, OK, PONG, Text, Value};
use super::command::{self, Action, Command};
use super::resp::{Request, Requests};
use super::store::Store;
use loopwright::codec::{FrameHandler, Framed};
use loopwright::{Address, Context, Dropped, EventLoopGroup, Listen, LoopContext};
use std::borrow::Cow;
use std::cell::Cell;
use std::io;
use std::rc::Rc;

/// Redis clients write a whole pipeline before they read, so this much of one is held for them.
const PIPELINE_BYTES: usize = 64 * 1024 * 1024;
/// Commands of one client that may be with other loops. Their replies copy under 1 KiB each.
const COMMANDS_AWAY: usize = 256;

pub fn listen(group: &EventLoopGroup<Store>, address: &str) -> io::Result<Address> {
    let listen = Listen::from(address)
        .configure(|settings| settings.read_ahead(PIPELINE_BYTES).max_owed_replies(COMMANDS_AWAY));
    group.listen(listen, |_peer| Framed::new(Requests::default(), Session))
}

struct Session;

impl FrameHandler<Requests, Store> for Session {
    #[inline]
    fn on_frame(&mut self, cx: &mut Context<'_, Store>, request: Request<'_>) -> io::Result<()> {
        match command::parse(request) {
            Ok(Command::OnKey { action, key, value }) => run(cx, action, key, value),
            Ok(Command::DeleteMany) => delete_many(cx, request.words().skip(1)),
            Ok(Command::Ping) => say(cx, PONG),
            Ok(Command::Echo(text)) => say(cx, Answer::Value(Cow::Owned(Value::new(text)))),
            Ok(Command::Nothing) => {}
            Ok(Command::Quit) => {
                say(cx, OK);
                cx.close();
            }
            Ok(Command::Http) => {
                say(cx, Answer::Error("this port does not speak HTTP".into()));
                cx.close();
            }
            Err(cause) => say(cx, Answer::Error(cause)),
        }
        Ok(())
    }

    fn on_decode_error(&mut self, cx: &mut Context<'_, Store>, error: &io::Error) {
        say(cx, Answer::Error(error.to_string().into()));
    }
}

fn say(cx: &mut Context<'_, Store>, answer: Answer<'_>) {
    answer.write(&mut cx.split_channel().1);
}

/// Writes an answer from another loop. There is none if that loop has failed.
fn pass_on(cx: &mut Context<'_, Store>, answer: Result<Answer<'_>, Dropped>) {
    say(cx, answer.unwrap_or(Answer::Error("the key's loop is overloaded or down".into())));
}

#[inline]
fn run(cx: &mut Context<'_, Store>, action: Action, key: &[u8], value: &[u8]) {
    let owner = cx.group().route(key).index();
    if owner == cx.index() {
        let client = cx.id();
        let (store, io) = cx.split();
        let answer = store.apply(io, action, key, value);
        if let Some(mut client) = io.channel(client) {
            answer.write(&mut client);
        }
        return;
    }
    let (key, value) = (Text::from_slice(key), Text::from_slice(value));
    let apply = move |cx: &mut LoopContext<'_, Store>| {
        let (store, io) = cx.split();
        store.apply(io, action, &key, &value).into_owned()
    };
    cx.ordered_ask(owner, apply, |_: &mut Session, cx, answer| {
        pass_on(cx, answer);
        Ok(())
    });
}

/// Asks all the owners at once, so that the client's later commands queue behind this one.
fn delete_many<'a>(cx: &mut Context<'_, Store>, keys: impl Iterator<Item = &'a [u8]>) {
    let mut shares = vec![Vec::new(); cx.group().loops().len()];
    keys.for_each(|key| shares[cx.group().route(key).index()].push(Text::from_slice(key)));
    let own_share = std::mem::take(&mut shares[cx.index()]);
    let total = Rc::new(Cell::new(Ok(delete(cx, &own_share))));
    for (owner, keys) in shares.into_iter().enumerate().filter(|(_, keys)| !keys.is_empty()) {
        let total = Rc::clone(&total);
        let add = move |_: &mut Session, cx: &mut Context<'_, Store>, count: Result<i64, _>| {
            total.set(total.get().and_then(|sum| Ok(sum + count?)));
            say_total(cx, total);
            Ok(())
        };
        cx.ordered_ask(owner, move |cx| delete(cx, &keys), add);
    }
    say_total(cx, total);
}

fn delete(cx: &mut LoopContext<'_, Store>, keys: &[Text]) -> i64 {
    let (store, io) = cx.split();
    keys.iter().filter(|key| store.delete(io, key)).count() as i64
}

/// Only the last holder of the total writes it. The asks' places lie side by side, so any will do.
fn say_total(cx: &mut Context<'_, Store>, total: Rc<Cell<Result<i64, Dropped>>>) {
    if let Some(total) = Rc::into_inner(total) {
        pass_on(cx, total.get().map(Answer::Integer));
    }
}
