//! `allowed_token_ids`, beside the masks that it shares its tables with.

use sampler_host::{RowError, SamplingParams};
use sampler_tests::{Backend, Request, one_row};

use crate::{assert_refused, sampling};

const VOCAB: usize = 5000;
static ROW: [f32; VOCAB] = [0.0; VOCAB];

#[test]
fn the_list_holds_while_masks_n_gram_bans_and_parameters_come_and_go() {
    let listing = |ids: &[u32]| sampling(1).allowed_token_ids(ids.iter().copied());
    let request = Request::new(listing(&[4999, 3, 4, 70, 3]).no_repeat_ngram_size(2));
    let mut mask = vec![u32::MAX; VOCAB.div_ceil(32)];
    mask[0] = 0;
    for backend in Backend::unthreaded() {
        let (mut sampler, pair) = backend.holding(&request.clone().after(&[9, 3], &[]), VOCAB, 2);
        let slot = pair.slot().unwrap();
        macro_rules! assert_kept {
            ($ids:expr) => {
                let kept = sampler.distribution(one_row(&ROW), pair).unwrap();
                assert_eq!(Vec::from_iter(kept.iter().map(|entry| entry.id)), $ids);
            };
        }
        assert_kept!([3, 4, 70, 4999]);
        sampler.push(slot, 9).unwrap();
        assert_kept!([4, 70, 4999]);
        sampler.roll_back(slot, 1).unwrap();
        assert_kept!([3, 4, 70, 4999]);

        sampler.set_mask(slot, Some(&mask)).unwrap();
        assert_kept!([70, 4999]);
        assert_eq!(sampler.save(slot).unwrap().mask(), Some(&mask[..]));
        sampler
            .set_params(slot, &listing(&[5, 71]).build().unwrap())
            .unwrap();
        assert_kept!([71]);
        sampler.set_mask(slot, None).unwrap();
        assert_kept!([5, 71]);
        sampler
            .set_params(slot, &sampling(1).no_repeat_ngram_size(2).build().unwrap())
            .unwrap();
        assert_kept!(Vec::from_iter(0..VOCAB as u32));
    }
}

#[test]
fn a_ban_beats_the_list_and_min_tokens_yields_to_it() {
    let only_7 = || sampling(1).allowed_token_ids([7]);
    for backend in Backend::unthreaded() {
        let draw = |fields| {
            backend
                .draw(&Request::new(fields), &ROW)
                .map(|report| report.token)
        };
        assert_eq!(
            draw(only_7().bad_token_ids([7])),
            Err(RowError::NothingAllowed)
        );
        assert_eq!(draw(only_7().end_id(7).min_tokens(3)), Ok(7));
    }
}

#[test]
fn an_empty_list_and_unknown_ids_are_refused() {
    let listing = |ids: &[u32]| {
        SamplingParams::builder()
            .allowed_token_ids(ids.to_vec())
            .build()
    };
    assert_refused(listing(&[]), "`allowed_token_ids` is empty");
    assert_refused(listing(&[9]).unwrap().check_vocab(9), "allowed_token_ids");
}
