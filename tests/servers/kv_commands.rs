use crate::clients::{ask, bulk, conversation, four_loops, kv_in_process, request};
use crate::support::{connect, hold, millis, pattern, read_all, wait_until};
use std::io::Write;

/// Input, and what redis-server says to it, as `redis_tools` confirms. They run in order.
pub const DIALOGUES: &[(&str, &str)] = &[
    ("PING\r\nping\nPiNg hi\r\n\r\n  \n*0\r\n*-1\r\n", "+PONG\r\n+PONG\r\n$2\r\nhi\r\n"),
    ("*2\r\n$4\r\necho\r\n$4\r\na\r\nb\r\n", "$4\r\na\r\nb\r\n"),
    ("ECHO \"a b\\x41\\n\\\"\\xZ\"\n", "$8\r\na bA\n\"xZ\r\n"),
    (
        "\tECHO  'it\\'s\\n' \nECHO \"\"\nECHO a\"b c\"\n",
        "$6\r\nit's\\n\r\n$0\r\n\r\n$4\r\nab c\r\n",
    ),
    ("GET a\nSET a 1\nGET a\nGET A\n", "$-1\r\n+OK\r\n$1\r\n1\r\n$-1\r\n"),
    ("SET '' ''\nGET ''\nDEL ''\nDEL ''\n", "+OK\r\n$0\r\n\r\n:1\r\n:0\r\n"),
    ("INCR b\nINCR c\nINCR d\nINCR e\nINCR e\n", ":1\r\n:1\r\n:1\r\n:1\r\n:2\r\n"),
    ("DEL a b c d e a x\nINCR e\nDEL x y\n", ":5\r\n:1\r\n:0\r\n"),
    ("SET n -1\nINCR n\nSET n -9223372036854775808\n", "+OK\r\n:0\r\n+OK\r\n"),
    ("INCR n\n", ":-9223372036854775807\r\n"),
    ("SET n 9223372036854775806\nINCR n\n", "+OK\r\n:9223372036854775807\r\n"),
    ("INCR n\n", "-ERR increment or decrement would overflow\r\n"),
    ("SET t 1 ex 100 EX 200\nEXPIRE t 50\nEXPIRE none 50\n", "+OK\r\n:1\r\n:0\r\n"),
    ("EXPIRE t 0\nGET t\nINCR t\nEXPIRE t -5\nEXPIRE t -5\n", ":1\r\n$-1\r\n:1\r\n:1\r\n:0\r\n"),
    ("SET t 1 PX 9000000000000000000\nGET t\n", "+OK\r\n$1\r\n1\r\n"),
    ("EXPIRE t 9223372036854775807\n", "-ERR invalid expire time in 'expire' command\r\n"),
    ("EXPIRE t -9223372036854775807\n", "-ERR invalid expire time in 'expire' command\r\n"),
    ("EXPIRE t 5 soon\n", "-ERR Unsupported option soon\r\n"),
    ("FROB\n", "-ERR unknown command 'FROB', with args beginning with: \r\n"),
    (
        "\"a\\r\\n+OK\" \"b\\nc\" d\nPING\n",
        "-ERR unknown command 'a  +OK', with args beginning with: 'b c' 'd' \r\n+PONG\r\n",
    ),
    ("GET t\nQUIT now\nPING\n", "$1\r\n1\r\n+OK\r\n"),
    ("GET t\nECHO \"a\nPING\n", "$1\r\n1\r\n-ERR Protocol error: unbalanced quotes in request\r\n"),
    ("ECHO 'a'b\n", "-ERR Protocol error: unbalanced quotes in request\r\n"),
    ("*x\r\n", "-ERR Protocol error: invalid multibulk length\r\n"),
    ("*99999999999\r\n", "-ERR Protocol error: invalid multibulk length\r\n"),
    ("*1\r\n$-1\r\n", "-ERR Protocol error: invalid bulk length\r\n"),
    ("*1\r\n$9223372036854775807\r\n", "-ERR Protocol error: invalid bulk length\r\n"),
    ("*1\r\n+PING\r\n", "-ERR Protocol error: expected '$', got '+'\r\n"),
];

pub fn check_dialogues(say: impl Fn(&str) -> String) {
    let check = |input: &str, output: &str| assert_eq!(say(input), output, "{input:?}");
    DIALOGUES.iter().for_each(|(input, output)| check(input, output));

    let not_an_integer = "-ERR value is not an integer or out of range\r\n";
    for bad in ["x", "''", "1.5", "+1", "01", "-0", "' 1'", "9223372036854775808"] {
        let input = format!("SET n {bad}\nINCR n\nEXPIRE n {bad}\nSET n 1 EX {bad}\n");
        check(&input, &format!("+OK\r\n{}", not_an_integer.repeat(3)));
    }
    for bad in ["EX 0", "PX 0", "ex -1", "EX 9223372036854775", "PX 9223372036854775807"] {
        check(&format!("SET n 1 {bad}\n"), "-ERR invalid expire time in 'set' command\r\n");
    }
    for bad in ["EX", "EX 1 PX 1", "SOON 1", "EX x y"] {
        check(&format!("SET n 1 {bad}\n"), "-ERR syntax error\r\n");
    }
    for bad in ["GET", "GET a b", "SET a", "DEL", "INCR a b", "EXPIRE a", "ECHO", "PING a b"] {
        let name = bad.split(' ').next().unwrap().to_lowercase();
        let error = format!("-ERR wrong number of arguments for '{name}' command\r\n");
        check(&format!("{bad}\n"), &error);
    }
    let (long, cut) = ("x".repeat(200), "x".repeat(128));
    let error = format!("-ERR unknown command '{cut}', with args beginning with: '{cut}' \r\n");
    check(&format!("{long} {long} more\n"), &error);
}

#[test]
fn commands_get_the_answers_of_redis_on_one_loop_or_four() {
    for loops in [1, 4] {
        let (_group, address) = kv_in_process(loops);
        check_dialogues(|input| conversation(&address, input));
    }
}

#[test]
fn a_request_that_is_cut_short_is_an_error_and_does_not_run() {
    let kv = four_loops("kv");
    let error = "-ERR Protocol error: the input ended inside a request\r\n";
    let answers = conversation(kv.address, "SET user:12 1\r\nDEL user:12");
    assert_eq!(answers, format!("+OK\r\n{error}"));
    assert_eq!(conversation(kv.address, "GET user:12\r\n"), "$1\r\n1\r\n");
    assert_eq!(conversation(kv.address, "*2\r\n$3\r\nGET\r\n$1\r\n"), error);
}

#[test]
fn the_body_of_an_http_request_is_not_run() {
    let kv = four_loops("kv");
    let answer = conversation(kv.address, "POST / HTTP/1.1\r\nHost: a\r\n\r\nSET a 1\r\n");
    assert_eq!(answer, "-ERR this port does not speak HTTP\r\n");
    assert_eq!(conversation(kv.address, "GET a\n"), "$-1\r\n");
}

#[test]
fn a_value_may_be_replaced_by_one_of_any_size() {
    let kv = four_loops("kv");
    let mut client = connect(kv.address);
    for len in [0, 9, 10, 24, 25, 3, 99, 100, 1023, 1024, 5, 20 << 20, 7] {
        let value = pattern(len);
        ask(&mut client, request(&[b"SET", b"\0\xff", &value]), "+OK\r\n");
        ask(&mut client, request(&[b"GET", b"\0\xff"]), bulk(&value));
    }
}

#[test]
fn incr_keeps_an_expiry_and_set_del_and_expire_replace_it() {
    let kv = four_loops("kv");
    let script = "SET set 1 PX 200\nSET set 2\nSET del 1 PX 200\nDEL del\nINCR del\n\
        SET later 1 EX 2\nEXPIRE later 1000\nSET sooner 1 EX 1000\nEXPIRE sooner 1\n\
        SET incr 1 PX 2100\nINCR incr\n";
    assert!(conversation(kv.address, script).ends_with(":2\r\n"));
    wait_until("it expires", || conversation(kv.address, "GET incr\n") == "$-1\r\n");
    let left = conversation(kv.address, "GET set\nGET del\nGET later\nGET sooner\n");
    assert_eq!(left, "$1\r\n2\r\n$1\r\n1\r\n$1\r\n1\r\n$-1\r\n");
}

#[test]
fn a_key_is_gone_at_its_deadline_although_its_timer_is_late() {
    use crate::kv::command::Action::{Increment, Set};
    let (group, address) = kv_in_process(1);
    let task = group.loops()[0].submit(|cx| {
        let (store, io) = cx.split();
        store.apply(io, Set(Some(millis(1))), b"a", b"41");
        std::thread::sleep(millis(2));
        store.apply(io, Increment, b"a", b"");
    });
    task.unwrap().wait().unwrap();
    assert_eq!(conversation(&address, "GET a\n"), "$1\r\n1\r\n");
}

#[test]
fn replies_wait_for_an_earlier_one_from_a_slow_loop() {
    let (group, address) = kv_in_process(4);
    let mut client = connect(&address);
    ask(&mut client, "PING\n", "+PONG\r\n");
    // Any loop but the client's own.
    let slow = group.loops().iter().rfind(|it| it.metrics().open_channels == 0).unwrap();
    let key = (0..).map(|it| format!("{it}")).find(|it| group.route(it).index() == slow.index());
    let (key, release) = (key.unwrap(), hold(slow));
    write!(client, "INCR {key}\nPING\nDEL {key} a b c\nQUIT\n").unwrap();
    wait_until("both commands wait", || slow.metrics().pending_tasks >= 3);
    drop(release);
    assert_eq!(read_all(&mut client), b":1\r\n+PONG\r\n:1\r\n+OK\r\n");
}

#[test]
fn the_keys_of_a_failed_loop_get_errors_and_the_rest_are_served() {
    let (group, address) = kv_in_process(2);
    let key_on = |index| ('a'..).map(String::from).find(|it| group.route(it).index() == index);
    let (good, lost) = (key_on(0).unwrap(), key_on(1).unwrap());
    group.loops()[1].execute(|cx| cx.fail_loop(std::io::Error::other("on purpose"))).unwrap();
    wait_until("it has ended", || !group.loops()[1].is_alive());
    let error = "-ERR the key's loop is overloaded or down\r\n";
    let answers = conversation(&address, format!("GET {lost}\nINCR {good}\nDEL {good} {lost}\n"));
    assert_eq!(answers, format!("{error}:1\r\n{error}"));
}
