//! The first blocked job holds its room, and others may use that room only if they end in time.

use crate::build::*;
use crate::scenario::check;

/// `first` has half of the node until second 100, and says so. `big` needs all of it.
fn blocked(rest: &[Doc]) -> Vec<Doc> {
    let first = job("first", 1, "cpu: 2").lasts(100).spec("runningEstimate: 100s");
    [&[node("n1", "cpu: 4"), first, job("big", 4, "cpu: 1").lasts(50).at(10)], rest].concat()
}

fn small() -> Doc {
    job("small", 1, "cpu: 1").lasts(30).at(20)
}

#[test]
#[rustfmt::skip]
fn held_room_is_lent_only_to_what_ends_in_time() {
    let elsewhere = node("n2", "cpu: 1").spec("taints: [{key: k, effect: NoSchedule}]");
    check(None, &[
        ("the simulated duration is no estimate", blocked(&[small()]), "big starts 100; small starts 150"),
        ("an estimate that ends in time", blocked(&[small().spec("runningEstimate: 30s")]), "small starts 20; big starts 100"),
        ("to the second", blocked(&[small().spec("runningEstimate: 80s")]), "small starts 20"),
        ("a second too long", blocked(&[small().spec("runningEstimate: 81s")]), "small starts 150"),
        ("a time limit", blocked(&[small().pod("activeDeadlineSeconds: 60")]), "small starts 20"),
        ("room that the holder cannot use is free", blocked(&[elsewhere, small().pod("tolerations: [{operator: Exists}]")]), "small starts 20; big starts 100"),
        ("a higher priority goes before the holder", blocked(&[class("high", 9), small().priority("high")]), "small starts 20"),
        ("a holder that is suspended lets go", blocked(&[small(), command("AbortJob", "big", 40)]), "small starts 40"),
    ]);
}

#[test]
#[rustfmt::skip]
fn who_holds_room() {
    let one = || node("n1", "cpu: 4");
    check(None, &[
        ("a job of one pod", vec![one(), job("a", 1, "cpu: 2"), job("big", 1, "cpu: 4").at(10), small()], "big waits NoRoom; small waits Behind"),
        ("an unknown start lends nothing",
            vec![one(), job("a", 1, "cpu: 2"), job("big", 1, "cpu: 4").at(10), small().spec("runningEstimate: 30s")], "small waits Behind"),
        ("no more than it needs",
            vec![node("n1", "cpu: 8, gpu: 1"), job("a", 1, "cpu: 1, gpu: 1"), job("big", 1, "cpu: 1, gpu: 1").at(10), small()], "small starts 20"),
        ("against another queue",
            vec![one(), queue("q", ""), job("a", 1, "cpu: 2").lasts(100).queue("q"), job("big", 1, "cpu: 4").lasts(9).at(10), small().queue("q")], "big starts 100"),
        ("spare pods hold nothing", vec![one(), job("a", 2, "cpu: 3").min(1), small()], "small starts 20"),
    ]);
}
