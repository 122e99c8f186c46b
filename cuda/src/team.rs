//! How many blocks share a tick, and how they talk.

use std::fmt;

use attick_models::plan::{Dependence, Kind};
use attick_models::{Plan, Split};

use crate::card::Card;

/// A window's rows are dealt out to up to this many blocks, or else to these fractions of them.
const MAX_WINDOW_BLOCKS: usize = 64;
const WINDOW_DIVISORS: [usize; 4] = [1, 2, 8, MAX_WINDOW_BLOCKS];
/// The largest cluster that every card with clusters takes.
const PORTABLE_CLUSTER: usize = 8;

/// The teams for a stream model, each with the bytes of matrices and rings from which it is worth trying.
/// More blocks read a tick's bytes sooner, but take longer to meet.
const TEAMS: [(usize, Team); 6] = [
    (64 << 20, Team::new(64, Link::Clusters(PORTABLE_CLUSTER))),
    (64 << 20, Team::new(64, Link::L2)),
    (8 << 20, Team::new(32, Link::Clusters(PORTABLE_CLUSTER))),
    (8 << 20, Team::new(32, Link::L2)),
    (256 << 10, Team::new(PORTABLE_CLUSTER, Link::Cluster)),
    (256 << 10, Team::new(PORTABLE_CLUSTER, Link::L2)),
];
/// Blocks that only put columns side by side get no more bytes as they grow in number, so for them the
/// largest cluster pays once a portable one cannot hold the tick's weights in its registers.
const WIDE_CLUSTER: (usize, Team) = (2 << 20, Team::new(2 * PORTABLE_CLUSTER, Link::Cluster));

/// The blocks that work on one tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Team {
    /// A model may use fewer workers than this offers.
    pub split: Split,
    /// A window's blocks always meet through L2.
    pub link: Link,
}

/// How a team's blocks hand each other their results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Through each other's shared memory: up to 16 blocks, from Hopper on.
    Cluster,
    /// In clusters of up to this many blocks, whose sums then meet in L2.
    Clusters(usize),
    /// Through stamped words in L2: any number of blocks, on any card.
    L2,
}

impl Team {
    /// A block that does the whole tick alone.
    pub const ONE_BLOCK: Self = Self { split: Split::NONE, link: Link::L2 };

    /// Splits whatever takes one block longer to read, at some 64 bytes a cycle, than an exchange takes.
    pub const fn new(workers: usize, link: Link) -> Self {
        let min_bytes = match link {
            Link::Cluster => 48 << 10,
            Link::Clusters(_) | Link::L2 => 96 << 10,
        };
        Self { split: Split { workers, min_bytes }, link }
    }

    /// The teams worth trying for an unsplit plan, best first.
    pub(crate) fn choices(plan: &Plan, card: &Card) -> Vec<Self> {
        if plan.window.is_some() {
            let most = MAX_WINDOW_BLOCKS.min(card.largest_team());
            return WINDOW_DIVISORS.map(|divisor| Self::new(most.div_ceil(divisor), Link::L2)).into();
        }
        let mut teams = TEAMS.to_vec();
        if is_split_by_columns(plan) {
            teams.insert(teams.partition_point(|(min_bytes, _)| *min_bytes > WIDE_CLUSTER.0), WIDE_CLUSTER);
        }
        let bytes = plan.weight_bytes() + plan.ring_bytes();
        teams
            .into_iter()
            .filter(|(min_bytes, team)| bytes > *min_bytes && (team.link == Link::L2 || card.has_clusters()))
            .map(|(_, team)| Self::new(team.split.workers.min(card.largest_team()), team.link))
            .chain([Self::ONE_BLOCK])
            .collect()
    }

    /// Whether the planner is to split this plan for the team.
    pub(crate) fn asks_planner(&self, unsplit: &Plan) -> bool {
        self.split.workers > 1 && unsplit.window.is_none() && !is_split_by_columns(unsplit)
    }

    /// The team as it is once a model has taken this many workers.
    pub(crate) fn blocks(&self, count: usize) -> Blocks {
        let cluster = match self.link {
            Link::Cluster => count,
            Link::Clusters(most) => (1..=most).rfind(|&size| count.is_multiple_of(size)).unwrap_or(1),
            Link::L2 => 1,
        };
        Blocks { count, cluster }
    }
}

/// The planner gives workers whole heads, and otherwise shares out a product's inputs. Where state that every
/// block needs whole follows each product, blocks send less if they share out its outputs.
fn is_split_by_columns(plan: &Plan) -> bool {
    let kinds = || plan.stages.iter().map(|stage| &stage.kind);
    kinds().any(|kind| kind.dependence() != Dependence::Row)
        && !kinds().any(|kind| matches!(kind, Kind::Attention(_)))
}

/// A team's blocks, in clusters of equal size. A cluster of 1 is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// All blocks of the team.
    pub count: usize,
    /// The blocks in each cluster.
    pub cluster: usize,
}

impl Blocks {
    pub(crate) const fn meet_through_l2(&self) -> bool {
        self.count > self.cluster
    }
}

impl fmt::Display for Blocks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { count: 1, .. } => write!(out, "a team of 1 block"),
            Self { count, cluster: 1 } => write!(out, "a team of {count} blocks that meet through L2"),
            Self { count, cluster } if count == cluster => {
                write!(out, "a team of {count} blocks in a cluster")
            }
            Self { count, cluster } => write!(out, "a team of {count} blocks in clusters of {cluster}"),
        }
    }
}
