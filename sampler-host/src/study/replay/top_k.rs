//! `torch.topk` on a CPU, down to the order of equal values.
//!
//! Ratios in f16 and bf16 tie often, and torch leaves ties to the unstable `partial_sort`,
//! `nth_element` and `sort` of the C++ library. To return the same tokens, these routines make the
//! same exchanges as GNU's, which torch's Linux builds use.

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub value: f64,
    pub id: u32,
}

impl Entry {
    /// torch ranks NaN first. A race yields one when noise rounds to zero under a probability of 0.
    pub fn beats(self, other: Self) -> bool {
        self.value > other.value || (self.value.is_nan() && !other.value.is_nan())
    }
}

/// The best `k` entries, best first, for `k` in `1..=entries.len()`.
pub(super) fn top_k(mut entries: Vec<Entry>, k: usize) -> Vec<Entry> {
    if k * 64 <= entries.len() {
        heap_select(&mut entries, k);
        sort_heap(&mut entries[..k]);
    } else {
        select_nth(&mut entries, k - 1);
        let ahead = &mut entries[..k - 1];
        quicksort(ahead, depth_limit(k - 1));
    }
    entries.truncate(k);
    entries
}

/// How many rounds of partitioning are tried before a heap takes over.
fn depth_limit(len: usize) -> u32 {
    2 * len.max(1).ilog2()
}

fn select_nth(mut entries: &mut [Entry], mut nth: usize) {
    let mut depth = depth_limit(entries.len());
    while entries.len() > 3 {
        if depth == 0 {
            heap_select(entries, nth + 1);
            return entries.swap(0, nth);
        }
        depth -= 1;
        let cut = partition(entries);
        if nth < cut {
            entries = &mut entries[..cut];
        } else {
            entries = &mut entries[cut..];
            nth -= cut;
        }
    }
    stable_sort(entries);
}

fn quicksort(entries: &mut [Entry], depth: u32) {
    if entries.len() <= 16 {
        stable_sort(entries);
    } else if depth == 0 {
        heap_select(entries, entries.len());
        sort_heap(entries);
    } else {
        let cut = partition(entries);
        quicksort(&mut entries[..cut], depth - 1);
        quicksort(&mut entries[cut..], depth - 1);
    }
}

/// Stands in for an insertion sort: all stable sorts agree.
fn stable_sort(entries: &mut [Entry]) {
    entries.sort_by(|a, b| b.beats(*a).cmp(&a.beats(*b)));
}

/// Hoare's partition around a median of three, which stays in front. Returns where the back starts.
fn partition(entries: &mut [Entry]) -> usize {
    let (second, middle, last) = (1, entries.len() / 2, entries.len() - 1);
    let beats = |a: usize, b: usize| entries[a].beats(entries[b]);
    let (better, worse) = if beats(second, middle) {
        (second, middle)
    } else {
        (middle, second)
    };
    let median = match (beats(worse, last), beats(better, last)) {
        (true, _) => worse,
        (false, true) => last,
        (false, false) => better,
    };
    entries.swap(0, median);

    let pivot = entries[0];
    let (mut front, mut back) = (second, last);
    loop {
        while entries[front].beats(pivot) {
            front += 1;
        }
        while pivot.beats(entries[back]) {
            back -= 1;
        }
        if front >= back {
            return front;
        }
        entries.swap(front, back);
        front += 1;
        back -= 1;
    }
}

/// Gathers the best `k` entries in front, as a heap with the worst of them at its root.
fn heap_select(entries: &mut [Entry], k: usize) {
    let (heap, rest) = entries.split_at_mut(k);
    for root in (0..k / 2).rev() {
        sift(heap, root);
    }
    for entry in rest {
        if entry.beats(heap[0]) {
            std::mem::swap(entry, &mut heap[0]);
            sift(heap, 0);
        }
    }
}

fn sort_heap(heap: &mut [Entry]) {
    for end in (1..heap.len()).rev() {
        heap.swap(0, end);
        sift(&mut heap[..end], 0);
    }
}

/// Floyd's sift: the entry at `root` sinks to a leaf, then climbs back to its place.
fn sift(heap: &mut [Entry], root: usize) {
    let mut at = root;
    while 2 * at + 1 < heap.len() {
        let (left, right) = (2 * at + 1, 2 * at + 2);
        let take_right = right < heap.len() && !heap[right].beats(heap[left]);
        let child = if take_right { right } else { left };
        heap.swap(at, child);
        at = child;
    }
    while at > root && heap[(at - 1) / 2].beats(heap[at]) {
        heap.swap(at, (at - 1) / 2);
        at = (at - 1) / 2;
    }
}
