//! Any slices, rows and requests give what the whole rows give.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use sampler_host::{Capacity, Logit, Logits, LogprobsMode, Pair, RowError, Stage, bf16, f16};
use sampler_tests::generate::{self, Random, RequestRecipe, RowRecipe};
use sampler_tests::{Backend, Request, Scope, for_all, outcomes};

use crate::{Ranks, ending_at};

const STEPS: usize = 3;

/// Most generated requests would need the whole row. Two of these turn them into ones that do not.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Any,
    TopKFirst,
    NoTopK,
}

#[derive(Clone, Debug)]
struct Case {
    vocab: usize,
    /// Where the slices end. The last may end in padding, and several may be empty.
    ends: Vec<usize>,
    exchanges: usize,
    members: Vec<(RowRecipe, RequestRecipe, Kind)>,
    seed: u64,
}

fn cases(vocab: impl Strategy<Value = usize>) -> impl Strategy<Value = Case> {
    vocab.prop_flat_map(|vocab| {
        // Likely tokens lie near the favourites, so boundaries there split the groups that matter.
        let near_favourite =
            (generate::token(vocab), 0..3usize).prop_map(|(id, past)| id as usize + past);
        let ends = vec(prop_oneof![0..vocab + 3, near_favourite], 0..6);
        let kind = select(&[Kind::Any, Kind::TopKFirst, Kind::NoTopK]);
        let members = vec((generate::row(), generate::request(vocab), kind), 1..4);
        let others = (select(&[0, 1, 70]), select(&[1, 2, 2, 2]), any::<u64>());
        (ends, members, others).prop_map(move |(mut ends, members, (padding, exchanges, seed))| {
            ends.sort_unstable();
            ends.push(ends.last().map_or(vocab, |&end| end.max(vocab)) + padding);
            Case {
                vocab,
                ends,
                exchanges,
                members,
                seed,
            }
        })
    })
}

fn request_of(recipe: &RequestRecipe, kind: Kind, random: &mut Random) -> Request {
    use Stage::*;
    let mut request = recipe.build();
    let mut fields = request.fields;
    if kind != Kind::Any {
        fields.logprobs = fields.logprobs.map(|count| count.min(20));
        (fields.mirostat, fields.min_keep, fields.temperature_last) = (None, None, false);
        fields.logprob_token_ids.clear();
    }
    let mut sometimes = |values: &[f32]| (random.below(3) == 0).then(|| random.pick(values));
    request.fields = match kind {
        Kind::Any => fields,
        Kind::NoTopK => {
            fields.dynatemp_range = None;
            fields.samplers(vec![Penalties, Dry, Temperature, TopP, MinP])
        }
        Kind::TopKFirst => {
            (fields.typical_p, fields.top_n_sigma) =
                (sometimes(&[0.2, 0.9]), sometimes(&[0.5, 2.0]));
            (fields.epsilon_cutoff, fields.eta_cutoff) = (sometimes(&[0.01]), sometimes(&[0.02]));
            (fields.xtc_probability, fields.xtc_threshold) = (sometimes(&[0.5, 1.0]), Some(0.05));
            fields.dynatemp_range = sometimes(&[0.5]);
            fields.min_keep = random.pick(&[None, None, Some(3), Some(100)]);
            if fields.logprobs_mode == LogprobsMode::Processed {
                fields.logprob_token_ids = random.pick(&[&[][..], &[0]]).to_vec();
            }
            let mut later = [
                Temperature,
                TopNSigma,
                TopP,
                MinP,
                TypicalP,
                EpsilonCutoff,
                EtaCutoff,
                Xtc,
            ];
            later.sort_by_cached_key(|_| random.word());
            let order = [Penalties, Dry, TopK].into_iter().chain(later);
            fields
                .top_k(random.pick(&[2, 7, 40, 64]))
                .samplers(order.collect())
        }
    };
    request
}

/// Whether the request is one of those that two exchanges must serve.
fn is_promised(request: &Request, kind: Kind, vocab: usize) -> bool {
    let fields = &request.fields;
    let is_processed = fields.logprobs.is_some() && fields.logprobs_mode == LogprobsMode::Processed;
    let has_top_p = fields.top_p.is_some() || fields.top_p_decay.is_some();
    fields.min_tokens.is_none()
        && match kind {
            Kind::Any => false,
            Kind::TopKFirst => fields.top_k.is_some_and(|k| (k as usize) < vocab),
            Kind::NoTopK => !(has_top_p && (is_processed || fields.count_kept)),
        }
}

/// Returns how many draws were promised to need no whole row.
fn check<T: Logit + Into<f32>>(scope: &Scope, case: &Case, narrow: fn(f32) -> T) -> u32 {
    let (vocab, mut random) = (case.vocab, Random(case.seed));
    let capacity = Capacity::new(vocab)
        .slots(4)
        .batch(5)
        .history(RequestRecipe::MAX_HISTORY + STEPS)
        .logprobs(1024)
        .embedding_bias(true);
    // Neighbouring ranks have different back ends, so all must write and read the same messages.
    let backends = scope.backends.iter().rev().cycle().skip(random.below(2));
    let build = |(shard, backend): (sampler_host::Shard, &Backend)| {
        backend.shuffle_blocks(case.seed);
        backend.build(capacity.shard(shard.exchanges(case.exchanges)))
    };
    let mut ranks = Ranks(
        ending_at(&case.ends)
            .into_iter()
            .zip(backends)
            .map(build)
            .collect(),
    );
    let mut whole = Backend::fastest().build(capacity);

    let (mut rows, mut pairs, mut promised) = (Vec::new(), vec![Pair::SKIP], vec![true]);
    for (row, (logits, recipe, kind)) in case.members.iter().enumerate() {
        let request = request_of(recipe, *kind, &mut random);
        let slot = ranks.insert(&request.sequence());
        assert_eq!(whole.insert(&request.sequence()).unwrap(), slot);
        let finite = |logit: T| {
            if logit.into() < f32::INFINITY {
                logit
            } else {
                narrow(65_280.0)
            }
        };
        rows.extend(logits.build(vocab).into_iter().map(narrow).map(finite));
        pairs.push(Pair::new(row, slot));
        promised.push(case.exchanges == 2 && is_promised(&request, *kind, vocab));
    }
    let logits = Logits::new(&rows, vocab).unwrap();
    for step in 0..STEPS {
        let mut drawn = ranks.step((&rows, narrow(f32::NAN)), &pairs);
        for (outcome, &is_promised) in drawn.iter().zip(&promised) {
            assert!(!is_promised || *outcome != Err(RowError::NeedsWholeRow));
        }
        ranks.redo(logits, &pairs, &mut drawn);
        assert_eq!(
            drawn,
            outcomes(whole.sample(logits, &pairs).unwrap()),
            "step {step}"
        );
    }
    for slot in pairs.iter().filter_map(|pair| pair.slot()) {
        let expected = whole.save(slot).unwrap();
        assert!(ranks.save(slot).iter().all(|saved| *saved == expected));
    }
    promised[1..]
        .iter()
        .map(|&is_promised| u32::from(is_promised))
        .sum()
}

#[test]
fn random_slices_give_the_whole_rows_bits() {
    let (members, promised) = (AtomicU32::new(0), AtomicU32::new(0));
    let cases = |scope: &Scope| cases(generate::vocab(scope.max_vocab));
    for_all(900, cases, |scope, case| {
        members.fetch_add(case.members.len() as u32, Relaxed);
        let count = match case.seed % 4 {
            0 => check(scope, &case, bf16::from_f32),
            1 => check(scope, &case, f16::from_f32),
            _ => check(scope, &case, |logit| logit),
        };
        promised.fetch_add(count, Relaxed);
    });
    // Gathering every row would pass the comparison too.
    assert!(5 * promised.into_inner() > members.into_inner());
}

/// On the GPU, the maxima of such rows do not fit shared memory. On the CPU, threads share them.
#[test]
fn long_rows_do_too() {
    let cases = |_: &Scope| cases(262_145..270_000usize);
    for_all(6, cases, |scope, case| {
        _ = check(scope, &case, bf16::from_f32)
    });
}
