//! Answering requests.

use super::request::{BAD_REQUEST, Head, Part, Requests};
use loopwright::codec::{FrameHandler, Framed};
use loopwright::{Context, Idle, Settings};
use std::{fs::File, io, path::PathBuf, time::Duration};

/// The loop's state.
pub struct Site {
    pub file: Option<PathBuf>,
}

pub fn settings() -> Settings {
    Settings::default().idle_timeout(Idle::Both, Duration::from_secs(60))
}

/// A connection that copies the file, which may then change at any time.
pub fn connection() -> Framed<Requests, Connection> {
    Framed::new(Requests::default(), Connection { after_body: None, lends_file: false })
}

/// A connection that lends the file's pages to the kernel.
#[allow(dead_code, reason = "the tests that include this file do not use it")]
pub fn lending_connection() -> Framed<Requests, Connection> {
    Framed::new(Requests::default(), Connection { after_body: None, lends_file: true })
}

pub struct Connection {
    after_body: Option<Answer>,
    lends_file: bool,
}

impl FrameHandler<Requests, Site> for Connection {
    fn on_frame(&mut self, cx: &mut Context<'_, Site>, part: Part<'_>) -> io::Result<()> {
        match part {
            Part::Head(head) if head.body_len == 0 => Answer::to(&head).send(cx, self.lends_file),
            Part::Head(head) => {
                if head.expects_continue {
                    cx.write(b"HTTP/1.1 100 Continue\r\n\r\n");
                }
                self.after_body = Some(Answer::to(&head));
            }
            Part::Body { is_last } => {
                if let Some(answer) = self.after_body.take_if(|_| is_last) {
                    answer.send(cx, self.lends_file);
                }
            }
            Part::Blank => {}
        }
        Ok(())
    }

    fn on_decode_error(&mut self, cx: &mut Context<'_, Site>, status: &io::Error) {
        refuse(cx, status);
    }

    fn on_eof(&mut self, cx: &mut Context<'_, Site>) -> io::Result<()> {
        if self.after_body.is_some() {
            refuse(cx, BAD_REQUEST);
        }
        cx.close();
        Ok(())
    }
}

fn refuse(cx: &mut Context<'_, Site>, status: impl std::fmt::Display) {
    write!(cx, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
}

enum Page {
    Hello,
    File,
    NotFound,
    NotAllowed,
}

/// What is kept of a request, whose head is only borrowed.
struct Answer {
    page: Page,
    has_body: bool,
    keep_alive: bool,
    is_http_1_0: bool,
}

impl Answer {
    fn to(head: &Head<'_>) -> Self {
        let page = match (head.method, head.path) {
            ("GET" | "HEAD", "/") => Page::Hello,
            ("GET" | "HEAD", "/file") => Page::File,
            (_, "/" | "/file") => Page::NotAllowed,
            _ => Page::NotFound,
        };
        let Head { keep_alive, is_http_1_0, .. } = *head;
        Self { page, has_body: head.method != "HEAD", keep_alive, is_http_1_0 }
    }

    fn send(&self, cx: &mut Context<'_, Site>, lends_file: bool) {
        match self.page {
            Page::Hello => self.text(cx, "200 OK", "hello\n"),
            Page::NotFound => self.text(cx, "404 Not Found", "not found\n"),
            Page::NotAllowed => {
                self.text(cx, "405 Method Not Allowed\r\nAllow: GET, HEAD", "not allowed\n");
            }
            Page::File => match self.file(cx, lends_file) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.text(cx, "404 Not Found", "not found\n");
                }
                Err(error) => {
                    log::warn!("cannot read the file: {error}");
                    self.text(cx, "500 Internal Server Error", "cannot read the file\n");
                }
            },
        }
        if !self.keep_alive {
            cx.close();
        }
    }

    fn text(&self, cx: &mut Context<'_, Site>, status: &str, text: &str) {
        if self.head(cx, status, "text/plain", text.len() as u64) {
            cx.write(text.as_bytes());
        }
    }

    /// Opens the file anew, since it may have been replaced. Writes nothing if that fails.
    fn file(&self, cx: &mut Context<'_, Site>, is_lent: bool) -> io::Result<()> {
        const KIND: &str = "application/octet-stream";
        let file = File::open(cx.state().file.as_ref().ok_or(io::ErrorKind::NotFound)?)?;
        let metadata = file.metadata()?;
        let len = metadata.is_file().then_some(metadata.len()).ok_or(io::ErrorKind::NotFound)?;
        if self.head(cx, "200 OK", KIND, len) {
            // If the file shrinks meanwhile, the loop resets the connection.
            match is_lent {
                true => cx.lend_file(file, 0..len),
                false => cx.write_file(file, 0..len),
            };
        }
        Ok(())
    }

    /// Writes the response's head, and says whether its body is to follow.
    fn head(&self, cx: &mut Context<'_, Site>, status: &str, kind: &str, len: u64) -> bool {
        let connection = match (self.keep_alive, self.is_http_1_0) {
            (false, _) => "Connection: close\r\n",
            (true, true) => "Connection: keep-alive\r\n",
            (true, false) => "",
        };
        cx.write_with(|head| {
            let mut digits = itoa::Buffer::new();
            let length = ["\r\nContent-Length: ", digits.format(len), "\r\n\r\n"];
            let parts = ["HTTP/1.1 ", status, "\r\n", connection, "Content-Type: ", kind];
            parts.iter().chain(&length).for_each(|part| head.put(part.as_bytes()));
        });
        self.has_body
    }
}
