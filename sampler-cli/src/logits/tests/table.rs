use super::{NUMBERS, TableArgs, assert_refused, clean, read, read_tensor, read_with};

/// `DataFrame.to_csv` with its defaults.
pub const PANDAS: &str =
    ",0,1,2,3,4,5\n0,0.5,-1.0,2.0,-inf,4.0,5.5\n1,-6.0,7.0,8.0,9.0,10.0,-11.0\n";

/// A line for each of [`NUMBERS`].
fn column(line: impl Fn(usize, f32) -> String) -> String {
    let lines = NUMBERS.into_iter().enumerate();
    lines.map(|(id, logit)| line(id, logit) + "\n").collect()
}

#[test]
fn every_mix_of_separator_decimal_mark_title_header_index_and_empty_rows() {
    let headers: [fn(usize) -> String; 3] = [
        |id| id.to_string(),
        |id| format!("logit_{id}"),
        |id| ["the", "a", "7", "id", "inf", "cat"][id].to_owned(),
    ];
    for mix in 0..5 * 4 * 32 {
        let separator = [",", ";", "\t", "|", "  "][mix % 5];
        let header = headers.get(mix / 5 % 4);
        let [has_commas, has_title, has_index, has_gaps, has_crlf] =
            [0, 1, 2, 3, 4].map(|bit| (mix / 20) >> bit & 1 == 1);

        let mut lines = Vec::new();
        if has_title {
            lines.push("Run 3, temperature 0.7".to_owned());
        }
        let line = |index: &str, cells: Vec<String>| {
            let index = has_index.then(|| index.to_owned());
            Vec::from_iter(index.into_iter().chain(cells)).join(separator)
        };
        lines.extend(header.map(|name| line("row", (0..6).map(name).collect())));
        for (index, row) in NUMBERS.chunks(6).enumerate() {
            let cell = |logit: &f32| match (has_commas, separator) {
                (false, _) => format!("{logit:?}"),
                (true, ",") => format!("\"{logit:?}\"").replace('.', ","),
                (true, _) => format!("{logit:?}").replace('.', ","),
            };
            lines.push(line(&index.to_string(), row.iter().map(cell).collect()));
            if has_gaps {
                lines.extend([String::new(), separator.repeat(5)]);
            }
        }
        let text = lines.join(if has_crlf { "\r\n" } else { "\n" });
        let result = read_tensor(text.as_bytes(), None);
        if has_index && header.is_none() {
            assert!(result.unwrap_err().contains("--skip-columns 1"), "{text}");
        } else {
            assert_eq!(result, Ok(clean(&[2, 6])), "{text}");
        }
    }
}

#[test]
fn as_numpy_pandas_r_and_spreadsheets_write_rows() {
    for text in [
        PANDAS,
        "# two rows\n5.0e-01 -1.0e+00 2.0e+00 -inf 4.0e+00 5.5e+00\n-6e0 7e0 8e0 9e0 1e1 -1.1e1\n# end\n",
        "     0    1    2    3     4     5\n0  0.5 -1.0  2.0 -inf   4.0   5.5\n1 -6.0  7.0  8.0  9.0  10.0 -11.0\n",
        ",prompt,a,b,c,d,e,f\n7,\"One,\ntwo\",0.5,-1,2,-inf,4,5.5\n3,Three,-6,7,8,9,10,-11\n",
        "\"\",\"V1\",\"V2\",\"V3\",\"V4\",\"V5\",\"V6\"\n\"1\",0.5,-1,2,-Inf,4,5.5\n\"2\",-6,7,8,9,10,-11\n",
        "\u{FEFF}sep=;\r\nRun 3;;;;;;\r\n;;;;;;\r\n0,5;−1;2;-∞;4;5,5;\r\n-6;7;8;9;1,00E+01;-11;\r\n",
        "0,1,2,3,4,5\n0.5,-1,2,-inf,4.0,5.5\n-6.0,7.0,8.0,9.0,10.0,-11\n",
        ",0,1,2,3,4,5,prompt\n0,0.5,-1,2,-inf,4,5.5,One\n1,-6,7,8,9,10,-11,Two\n",
        "first, 0.5, -1, 2, -inf, 4, 5.5\rsecond, -6, 7, 8, 9, 10, -11\r",
    ] {
        assert_eq!(read(text), clean(&[2, 6]), "{text}");
    }
    let latin = [b"Gr\xF6\xDFe\n", PANDAS.as_bytes()].concat();
    assert_eq!(read(latin), clean(&[2, 6]));
}

#[test]
fn a_column_is_one_row() {
    for text in [
        column(|_, x| format!("{x:e}")),
        column(|_, x| format!("{x}\n")),
        "score\n".to_owned() + &column(|_, x| format!("\"{x}\"").replace('.', ",")),
        ",0\n".to_owned() + &column(|id, x| format!("{id},{x:?}")),
        "token_id;score\n".to_owned() + &column(|id, x| format!("{id};{x}")),
        "id,token,logit,p\n".to_owned() + &column(|id, x| format!("{id},...,{x},0.1")),
    ] {
        assert_eq!(read(&text), clean(&[12]), "{text}");
    }
    let text = "token,p,score\n".to_owned() + &column(|_, x| format!("a,0.1,{x}"));
    assert_refused(&text, "--tensor NAME");
    assert_eq!(
        read_tensor(text.as_bytes(), Some("score")),
        Ok(clean(&[12]))
    );
}

#[test]
fn a_doubt_names_the_flags_that_settle_it() {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        table: TableArgs,
    }
    for (text, readings) in [
        (
            "1,5\n-2,25",
            [
                ("--separator ','", "[[1, 5], [-2, 25]]"),
                ("--separator ';'", "[1.5, -2.25]"),
            ],
        ),
        (
            "0\n1.5\n2.5",
            [
                ("--skip-lines 1", "[1.5, 2.5]"),
                ("--skip-lines 0", "[0, 1.5, 2.5]"),
            ],
        ),
        (
            "Run\n5;9\n0.5;1.5",
            [
                ("--skip-lines 2", "[0.5, 1.5]"),
                ("--skip-lines 1", "[[5, 9], [0.5, 1.5]]"),
            ],
        ),
        (
            "0 1 2\n7 5 6",
            [
                ("--skip-lines 1", "[7, 5, 6]"),
                ("--skip-lines 0", "[[0, 1, 2], [7, 5, 6]]"),
            ],
        ),
        (
            "0,1.5\n1,2.5",
            [
                ("--skip-columns 1", "[1.5, 2.5]"),
                ("--skip-columns 0", "[[0, 1.5], [1, 2.5]]"),
            ],
        ),
        (
            "7,1.5,2.5",
            [
                ("--skip-columns 1", "[1.5, 2.5]"),
                ("--skip-columns 0", "[7, 1.5, 2.5]"),
            ],
        ),
        (
            "t,0,1\n0.7,1.5,2.5",
            [
                ("--skip-columns 1", "[1.5, 2.5]"),
                ("--skip-columns 0", "[0.7, 1.5, 2.5]"),
            ],
        ),
    ] {
        for (flag, json) in readings {
            assert_refused(text, flag);
            let words = flag.split(' ').map(|word| word.trim_matches('\''));
            let flags: Flags = clap::Parser::parse_from(["sampler"].into_iter().chain(words));
            assert_eq!(
                read_with(text.as_bytes(), None, flags.table),
                Ok(read(json)),
                "{text}"
            );
        }
    }
}

#[test]
fn a_gap_or_a_damaged_number_never_shifts_the_tokens() {
    for (text, cause) in [
        ("0.5,,2.5", "the cell is empty"),
        (",0.5,2.5", "the cell is empty"),
        ("Run 3\n\n0.5\t\t2.5", "line 3, column 2"),
        ("a,b,c\n0.5,1.5,", "the cell is empty"),
        ("0.5\n\"\"\n2.5", "line 2"),
        ("\"\"\n0.5\n2.5", "line 1"),
        ("#NAME?\n0.5\n2.5", "-inf for a formula"),
        ("#N/A,0.5,2.5", "\"#N/A\" is not a number"),
        ("O.5,1.5,2.5", "\"O.5\" is not a number"),
        ("0.5x\n1.5\n2.5", "\"0.5x\" is not a number"),
        ("oops,1.5\n2.5,3.5", "\"oops\" is not a number"),
        ("0.5,1.5\n2.5", "line 2 has 1 cells, not 2"),
        ("0.5,1.5\nExported 2024", "\"Exported 2024\""),
        ("0.5;1,234;2.5", "decimal mark"),
        ("1,5,-2,05", "digits after a decimal comma"),
        (
            "   0    1  ...    9\n0  0.5  1.5  ...  2.5\n\n[1 rows x 10 columns]",
            "abridged",
        ),
        ("token_id,logit\n2,2.5\n0,1.5\n1,0.5", "does not count"),
        (",0\n0,2.5\n1,1.5\n7,0.5", "does not count"),
        (",17,42\n0,2.5,1.5", "header of numbers"),
        ("t0,t10,t2\n0.5,1.5,2.5", "header does not count"),
        ("id,logit\n0,0.5\n1,1.5\nTotal,2", "line 4 has \"Total\""),
        ("id,logit\n0,n/a\n1,1.5", "\"n/a\" is not a number"),
        ("0\n2,43\n-inf", "decimal comma"),
        ("just words", "no line of numbers"),
    ] {
        assert_refused(text, cause);
    }
}
