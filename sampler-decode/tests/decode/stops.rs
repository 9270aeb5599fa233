//! The stop matcher and the detokeniser, alone.

use proptest::collection::vec;
use proptest::prelude::*;
use sampler_decode::{Detokenizer, GenerationParams, Piece, Tokenizer};

use crate::seeded;

/// Feeds each piece as a token. Returns what each one released, the rest, and the stop matched.
fn stream(pieces: &[Piece], params: &GenerationParams) -> (Vec<String>, Option<String>) {
    let tokenizer = Tokenizer::from_pieces(pieces.iter().cloned());
    let mut detokenizer = Detokenizer::new(&tokenizer, params).unwrap();
    let mut released = Vec::new();
    for token in 0..pieces.len() as u32 {
        let mut text = String::new();
        let stop = detokenizer.push(token, &mut text).map(str::to_owned);
        released.push(text);
        if stop.is_some() {
            return (released, stop);
        }
    }
    let mut rest = String::new();
    detokenizer.finish(&mut rest);
    released.push(rest);
    (released, None)
}

fn stream_text(pieces: &[&str], params: &GenerationParams) -> (Vec<String>, Option<String>) {
    let pieces: Vec<_> = pieces.iter().copied().map(Piece::text).collect();
    stream(&pieces, params)
}

fn stopping_at(stops: &[&str]) -> GenerationParams {
    GenerationParams::default().stop(stops.iter().copied())
}

#[test]
fn the_start_of_a_stop_string_is_not_streamed() {
    let (released, _) = stream_text(&["go E", "N", "D now"], &stopping_at(&["END"]));
    assert_eq!(released, ["go ", "", ""]);
    let (released, _) = stream_text(&["a", "a", "a", "b"], &stopping_at(&["aab"]));
    assert_eq!(released, ["", "", "a", ""]);
}

#[test]
fn held_back_text_comes_out_at_the_end() {
    let (released, stop) = stream_text(&["the E", "N"], &stopping_at(&["END"]));
    assert_eq!((released.concat(), stop), ("the EN".into(), None));
}

#[test]
fn the_match_that_ends_first_wins() {
    for pieces in [&["abczz"][..], &["a", "b", "c", "z", "z"]] {
        let (released, stop) = stream_text(pieces, &stopping_at(&["zz", "b"]));
        assert_eq!((released.concat(), stop), ("a".into(), Some("b".into())));
    }
}

#[test]
fn a_character_split_over_tokens_waits_for_its_last_byte() {
    let pieces = [vec![0x61, 0xe2, 0x82], vec![0xac], vec![0xe2]].map(Piece::Bytes);
    let (released, _) = stream(&pieces, &GenerationParams::default());
    assert_eq!(released, ["a", "€", "", "\u{fffd}"]);
}

#[test]
fn a_stop_string_waits_for_min_tokens() {
    let params = stopping_at(&[";"]).min_tokens(3);
    let (released, _) = stream_text(&["a", ";", "b", "c", ";"], &params);
    assert_eq!(released.concat(), "a;bc");
    let (released, _) = stream_text(&["a", "b", ";", ";", "c"], &params);
    assert_eq!(released.concat(), "ab;");
}

#[test]
fn special_tokens_are_hidden_spaced_or_joined() {
    let special = |name: &str| Piece::Special(name.into());
    let pieces = [
        Piece::text("a"),
        special("<x>"),
        special("<y>"),
        Piece::text("b"),
    ];
    let text = |params: &GenerationParams| stream(&pieces, params).0.concat();
    let shown = GenerationParams::default().skip_special_tokens(false);
    assert_eq!(text(&GenerationParams::default()), "ab");
    assert_eq!(text(&shown), "a<x> <y>b");
    assert_eq!(
        text(&shown.spaces_between_special_tokens(false)),
        "a<x><y>b"
    );
    assert_eq!(
        text(&stopping_at(&["<y>"])),
        "a",
        "a hidden token still stops"
    );
}

/// The definition, on the whole text at once.
fn cut(text: &[u8], stops: &[String], include: bool) -> (String, Option<String>) {
    for end in 1..=text.len() {
        let matches = stops.iter().filter(|s| text[..end].ends_with(s.as_bytes()));
        if let Some(stop) = matches.max_by_key(|stop| stop.len()) {
            let kept = &text[..if include { end } else { end - stop.len() }];
            return (String::from_utf8_lossy(kept).into(), Some(stop.clone()));
        }
    }
    (String::from_utf8_lossy(text).into(), None)
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn stops_do_not_depend_on_how_text_is_split(
        // The bytes of "é" and "€" in any order make both whole and broken characters.
        tokens in vec(vec(prop::sample::select(&b"aaabb\xc3\xa9\xe2\x82\xac"[..]), 0..4), 0..16),
        stops in vec("[aabé€]{1,4}", 0..4),
        include: bool,
    ) {
        let params = GenerationParams::default().stop(&stops).include_stop_str_in_output(include);
        let pieces: Vec<_> = tokens.iter().cloned().map(Piece::Bytes).collect();
        let (released, stop) = stream(&pieces, &params);
        prop_assert_eq!((released.concat(), stop), cut(&tokens.concat(), &stops, include));
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn exactly_what_might_begin_a_stop_string_is_held_back(
        text in "[abc]{0,24}", stops in vec("[abc]{1,6}", 0..8),
    ) {
        let mut matcher = sampler_decode::StopMatcher::new(&stops, false).unwrap();
        let mut released = Vec::new();
        matcher.push_without_stopping(text.as_bytes(), &mut released);
        let begins_one = |tail: &str| stops.iter().any(|stop| stop.starts_with(tail) && stop != tail);
        let held_from = (0..text.len()).find(|&at| begins_one(&text[at..]));
        prop_assert_eq!(released.len(), held_from.unwrap_or(text.len()));
    }

    #[test]
    fn a_table_encodes_by_the_longest_piece_and_of_equal_ones_the_last(
        pieces in vec("[ab]{0,4}", 0..20), text in "[ab]{0,12}",
    ) {
        let tokenizer = Tokenizer::from_pieces(pieces.iter().map(|piece| Piece::text(piece)));
        let (mut rest, mut expected) = (&text[..], Vec::new());
        while let Some((piece, id)) = (pieces.iter().zip(0..))
            .filter(|(piece, _)| !piece.is_empty() && rest.starts_with(*piece))
            .max_by_key(|(piece, _)| piece.len())
        {
            prop_assert_eq!(tokenizer.bytes(id), Some(piece.as_bytes()));
            rest = &rest[piece.len()..];
            expected.push(id);
        }
        prop_assert_eq!(tokenizer.encode(&text, false).ok(), rest.is_empty().then_some(expected));
    }
}
