//! Routes the links between two layers at right angles, so that the picture shows no link that is not there.
//!
//! A link leaves its source, runs along that source's own vertical track, crosses the middle of
//! the gap on a row that it has to itself (its lane), and reaches its target along that target's
//! own track. Lines therefore part only in the left half and meet only in the right half.

use std::collections::{BTreeMap, BTreeSet};

/// Past this many columns of tracks, a gap is a thicket that nobody can read.
const MOST_TRACKS: usize = 6;
/// Past this many bends, routing is not even tried.
const MOST_BENDS: usize = 160;

/// A horizontal line through the cells `from..=to`.
pub struct Run {
    pub y: usize,
    pub from: usize,
    pub to: usize,
}

/// A vertical line that joins the runs at the rows `joins`, in order, and passes behind all others.
pub struct Track {
    pub x: usize,
    pub joins: Vec<usize>,
}

/// The way of one link: from its source's row to its lane at the first turn, and on to its target's at the second.
pub struct Path {
    pub rows: [usize; 3],
    pub turns: [usize; 2],
}

/// The lines of one gap. Column 0 and the column after the last track hold only runs.
pub struct Wiring {
    pub runs: Vec<Run>,
    pub tracks: Vec<Track>,
    /// By source row, then target row.
    pub paths: Vec<Path>,
    pub width: usize,
}

/// The sources or the targets of a gap, by row.
#[derive(Default)]
struct Side {
    lanes: BTreeMap<usize, Vec<usize>>,
    /// Pairs `(near, far)`: the track of `near` must be closer to its layer than that of `far`.
    nearer: BTreeSet<(usize, usize)>,
}

impl Side {
    fn must_be_nearer(&self, near: usize, far: usize) -> bool {
        let (mut stack, mut seen) = (vec![near], BTreeSet::new());
        while let Some(end) = stack.pop() {
            let beyond = self.nearer.range((end, 0)..(end + 1, 0)).map(|&(_, next)| next);
            stack.extend(beyond.filter(|&next| seen.insert(next)));
        }
        seen.contains(&far)
    }

    /// A lane on another end's row must begin beyond the point where that end turns off.
    fn allows(&self, end: usize, lane: usize) -> bool {
        lane == end || !self.lanes.contains_key(&lane) || !self.must_be_nearer(end, lane)
    }

    fn take(&mut self, end: usize, lane: usize) {
        if lane != end && self.lanes.contains_key(&lane) {
            self.nearer.insert((lane, end));
        }
        self.lanes.entry(end).or_default().push(lane);
    }

    /// Packs the tracks into columns, counted from the layer, and returns how many there are.
    fn wire(&self, runs: &mut Vec<Run>, tracks: &mut Vec<Track>, lane_starts: &mut BTreeMap<usize, usize>) -> usize {
        let mut columns: Vec<Vec<(usize, usize)>> = Vec::new();
        let mut beyond: BTreeMap<usize, usize> = BTreeMap::new();
        let mut waiting: Vec<usize> = self.lanes.keys().copied().collect();
        let blocked = |end, beyond: &BTreeMap<usize, usize>| {
            self.nearer.iter().any(|&(near, far)| far == end && !beyond.contains_key(&near))
        };
        // Lines mostly run down, and then they cross least when the lowest end turns first.
        while let Some(next) = waiting.iter().rposition(|&end| !blocked(end, &beyond)) {
            let end = waiting.remove(next);
            let lanes = &self.lanes[&end];
            let mut joins: Vec<_> = lanes.iter().copied().chain([end]).collect();
            joins.sort_unstable();
            joins.dedup();
            let own = joins.partition_point(|&row| row < end);
            // Four arms would read as a crossing, so such a junction is drawn as two tees.
            let four_armed = lanes.contains(&end) && own > 0 && own + 1 < joins.len();
            let parts = if four_armed { vec![&joins[..=own], &joins[own..]] } else { vec![&joins[..]] };
            let mut column =
                self.nearer.iter().filter(|pair| pair.1 == end).map(|(near, _)| beyond[near]).max().unwrap_or(0);
            let mut turn = 0;
            for part in parts.into_iter().filter(|part| part.len() > 1) {
                let (top, bottom) = (part[0], part[part.len() - 1]);
                while columns.get(column).is_some_and(|taken| taken.iter().any(|&(a, b)| a <= bottom && top <= b)) {
                    column += 1;
                }
                columns.resize(columns.len().max(column + 1), Vec::new());
                columns[column].push((top, bottom));
                column += 1;
                turn = column;
                tracks.push(Track { x: turn, joins: part.to_vec() });
                lane_starts.extend(part.iter().filter(|row| lanes.contains(row)).map(|&lane| (lane, turn)));
            }
            if turn == 0 {
                lane_starts.insert(end, 0);
            }
            runs.push(Run { y: end, from: 0, to: turn });
            beyond.insert(end, column);
        }
        columns.len()
    }
}

/// Routes links given as `(source row, target row)`. `None` when they are too tangled to draw.
pub fn route(links: &[(usize, usize)]) -> Option<Wiring> {
    if links.iter().filter(|(from, to)| from != to).count() > MOST_BENDS {
        return None;
    }
    let (mut sources, mut targets) = (Side::default(), Side::default());
    let (mut fan_out, mut fan_in) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    for &(from, to) in links {
        sources.lanes.entry(from).or_default();
        targets.lanes.entry(to).or_default();
        *fan_out.entry(from).or_default() += 1;
        *fan_in.entry(to).or_default() += 1;
    }
    // Links that have a natural lane choose first: straight ones, then an end's only link.
    let mut links = links.to_vec();
    links.sort_by_key(|&(from, to)| (from != to, fan_in[&to].min(fan_out[&from]), from, to));
    let mut taken = BTreeMap::new();
    for (from, to) in links {
        let natural = if fan_in[&to] <= fan_out[&from] { [to, from] } else { [from, to] };
        let (top, bottom) = (from.min(to), from.max(to));
        let outward = (1..).flat_map(|step| [top.checked_sub(step), Some(bottom + step)]).flatten();
        let lane = natural
            .into_iter()
            .chain(top..bottom)
            .chain(outward)
            .find(|&lane| !taken.contains_key(&lane) && sources.allows(from, lane) && targets.allows(to, lane))?;
        taken.insert(lane, (from, to));
        sources.take(from, lane);
        targets.take(to, lane);
    }

    let (mut runs, mut tracks, mut starts) = (Vec::new(), Vec::new(), BTreeMap::new());
    let left = sources.wire(&mut runs, &mut tracks, &mut starts);
    let (mut right_runs, mut right_tracks, mut ends) = (Vec::new(), Vec::new(), BTreeMap::new());
    let right = targets.wire(&mut right_runs, &mut right_tracks, &mut ends);
    if left + right > MOST_TRACKS {
        return None;
    }
    let last = left + right + 1;
    runs.extend(right_runs.into_iter().map(|run| Run { y: run.y, from: last - run.to, to: last }));
    tracks.extend(right_tracks.into_iter().map(|track| Track { x: last - track.x, ..track }));
    let path = |(lane, (from, to))| Path { rows: [from, lane, to], turns: [starts[&lane], last - ends[&lane]] };
    let mut paths: Vec<Path> = taken.into_iter().map(path).collect();
    paths.sort_unstable_by_key(|path| (path.rows[0], path.rows[2]));
    runs.extend(paths.iter().map(|path| Run { y: path.rows[1], from: path.turns[0], to: path.turns[1] }));
    Some(Wiring { runs, tracks, paths, width: last + 1 })
}

/// The links of one end alone, for a graph that is too tangled to draw whole.
pub fn star(links: &[(usize, usize)], width: usize) -> Wiring {
    let fans_out = links.windows(2).all(|pair| pair[0].0 == pair[1].0);
    let mut runs = Vec::new();
    // One track goes up from the shared end and one down, so that no junction has four arms.
    let mut joins = [BTreeSet::new(), BTreeSet::new()];
    for &(from, to) in links {
        let side = usize::from((from < to) == fans_out);
        runs.extend([Run { y: from, from: 0, to: 1 + side }, Run { y: to, from: 1 + side, to: width - 1 }]);
        joins[side].extend([from, to]);
    }
    let tracks = (1..).zip(joins).map(|(x, joins)| Track { x, joins: joins.into_iter().collect() }).collect();
    Wiring { runs, tracks, paths: Vec::new(), width }
}
