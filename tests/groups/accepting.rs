//! Accepting in bursts and in want of descriptors or room: no spin, no stall, no lost connection.

use crate::fixtures::*;
use crate::*;
use loopwright::Builder;

#[test]
#[cfg(target_os = "linux")]
fn the_backlog_is_the_systems_maximum_unless_it_is_set() {
    in_child_process(|| {
        use loopwright::Listen;
        allow_descriptors(2100);
        let most = std::fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap();
        let burst = most.trim().parse::<usize>().unwrap().min(1000);
        let adopted = Listen::from(std::net::TcpListener::bind(LOOPBACK).unwrap());
        let group = EventLoopGroup::new(1).unwrap();
        for (listen, is_roomy) in [
            (Listen::from(LOOPBACK), true),
            (Listen::from(LOOPBACK).backlog(4), false),
            (adopted.backlog(4), false),
        ] {
            let address = group.listen(listen, |_| Greeter).unwrap().inet().unwrap();
            let held = hold(&group.loops()[0]);
            let patience = if is_roomy { PATIENCE } else { millis(200) };
            let arrive = |_| TcpStream::connect_timeout(&address, patience).ok();
            let mut clients = Vec::from_iter((0..burst).map_while(arrive));
            drop(held);
            assert!(if is_roomy { clients.len() == burst } else { clients.len() < 10 });
            assert!(clients.iter_mut().all(|client| greeting(client) == 0));
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs unshare"]
fn a_system_that_clamps_the_backlog_low_is_warned_of() {
    // The limit belongs to a network namespace that ends with the child.
    let script = r#"echo 128 >/proc/sys/net/core/somaxconn && exec "$@""#;
    let wrapper = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh"];
    let trial = std::process::Command::new(wrapper[0]).args(&wrapper[1..]).arg("true").status();
    if !trial.unwrap().success() {
        return eprintln!("skipped: this system allows no network namespace");
    }
    in_child_process_under(&wrapper, || {
        let (log, directory) = (Log::capture(), tempfile::tempdir().unwrap());
        let group = EventLoopGroup::new(1).unwrap();
        let place = |name| loopwright::Listen::from(&*directory.path().join(name));
        for (listen, warnings) in [(place("chosen").backlog(128), 0), (place("default"), 1)] {
            group.listen(listen, |_| Echo).unwrap();
            assert_eq!(log.count("somaxconn limits the backlog"), warnings);
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn out_of_descriptors_a_listener_waits_and_then_serves_without_a_new_connection() {
    in_child_process(|| {
        let (log, server) = (Log::capture(), Server::start(|| Echo));
        let (held, start) = (hold(&server.handle), std::time::Instant::now());
        let mut clients = Vec::from_iter((0..100).map(|_| server.connect()));
        let mut files = use_up_descriptors();
        files.truncate(files.len() - 20);
        drop(held);
        wait_until("it has retried", || server.handle.metrics().accept_errors >= 8);
        let metrics = server.handle.metrics();
        assert!(metrics.open_channels == 20 && metrics.turns < 50, "{metrics:?}");
        clients[..20].iter_mut().for_each(ping);
        assert!(
            (1..=1 + start.elapsed().as_secs() as usize / 10).contains(&log.count("cannot accept"))
        );
        // Room comes first from the loop's own closes, and then from elsewhere, with no event.
        clients[..20].iter().for_each(|it| it.shutdown(std::net::Shutdown::Write).unwrap());
        clients[20..40].iter_mut().for_each(ping);
        drop(files);
        clients[20..].iter_mut().for_each(ping);
        wait_until_idle(&server.handle);
    });
}

#[test]
fn clients_that_reset_at_once_cost_only_themselves() {
    let group = EventLoopGroup::new(2).unwrap();
    let address = group.listen(LOOPBACK, |_| Echo).unwrap();
    for _ in 0..50 {
        (0..100).for_each(|_| reset(connect(&address)));
        ping(&mut connect(&address));
    }
    wait_until("all have closed", || total(&group, |it| it.open_channels) == 0);
}

#[test]
fn a_client_that_resets_in_the_backlog_keeps_its_address_and_costs_only_itself() {
    let (group, failures) = (EventLoopGroup::new(1).unwrap(), Events::new());
    let seen = failures.clone();
    let address = serve(&group, Placement::default(), move || {
        let seen = seen.clone();
        Probe::echo(&Events::new()).on("open", move |cx| {
            _ = cx.peer_address().inspect_err(|error| seen.push(error.to_string()));
        })
    });
    let held = hold(&group.loops()[0]);
    (0..50).for_each(|_| reset(connect(&address)));
    let mut last = connect(&address);
    drop(held);
    ping(&mut last);
    wait_until("the others have closed", || total(&group, |it| it.open_channels) == 1);
    assert_eq!(failures.take(), [""; 0]);
    assert_eq!(total(&group, |it| it.panics), 0);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs strace"]
fn an_aborted_accept_leaves_the_listener_serving() {
    let fault = "inject=accept4:error=ECONNABORTED:when=1..3";
    in_child_process_under(&["strace", "-f", "-e", "trace=accept4", "-e", fault], || {
        let server = Server::start(|| Echo);
        ping(&mut server.connect());
        assert_eq!(server.handle.metrics().accept_errors, 3);
    });
}

/// Ten clients for loop 1, which is held and has room for two. The listener holds the third.
fn overflow_the_handoff_queue() -> (EventLoopGroup, Vec<TcpStream>, std::sync::mpsc::Sender<()>) {
    let group = Builder::new().handoff_queue_limit(2).spawn(3, |_| ()).unwrap();
    let placed = Events::new();
    let report = placed.clone();
    let placement = Placement::custom(move |_, _| {
        report.push("placed");
        1
    });
    let address = serve(&group, placement, || Greeter);
    let held = hold(&group.loops()[1]);
    let clients = Vec::from_iter((0..10).map(|_| connect(&address)));
    placed.expect(&["placed"; 3]);
    wait_until_idle(&group.loops()[0]);
    assert!(placed.take().is_empty());
    assert_eq!(group.loops()[1].metrics().pending_tasks, 1 + 2);
    (group, clients, held)
}

#[test]
fn at_a_full_handoff_queue_the_listener_waits_and_drops_nothing() {
    let (_group, mut clients, held) = overflow_the_handoff_queue();
    drop(held);
    assert!(clients.iter_mut().all(|client| greeting(client) == 1));
}

#[test]
fn a_shutdown_serves_the_connections_that_were_accepted_and_not_yet_handed_off() {
    let (group, mut clients, held) = overflow_the_handoff_queue();
    group.shutdown(HOUR);
    wait_until("the listener has let go", || group.loops()[1].metrics().pending_tasks == 5);
    drop(held);
    assert!(clients.drain(..).take(3).all(|mut client| read_all(&mut client) == [1]));
    stop(group);
}
