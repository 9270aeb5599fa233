use half::{bf16, f16};

use super::{Values, assert_refused, clean, read};

pub const TORCH: &str = "tensor([[  0.5000,  -1.0000,   2.0000,     -inf,   4.0000,   5.5000],
        [ -6.0000,   7.0000,   8.0000,   9.0000,  10.0000, -11.0000]],
       device='cuda:0', grad_fn=<UnsafeViewBackward0>)";

#[test]
fn lists_arrays_and_tensors() {
    for text in [
        TORCH,
        "[[0.5, -1.0, 2.0, -inf, 4.0, 5.5], [-6.0, 7.0, 8.0, 9.0, 10.0, -11.0]]\n",
        "[[  0.5  -1.    2.   -inf   4.    5.5]\n [ -6.    7.    8.\n    9.   10.  -11. ]]",
        "[5.0e-01 -1.0e+00 2.0e+00 -inf 4.0e+00 5.5e+00]\r\n[-6 7 8 9 10 -11]\r\n",
        "array([[0.5, -1., 2., -inf, 4., 5.5],\n [-6., 7., 8., 9., 10., -11.]],\n shape=(2, 6), dtype=float32)",
        "[array([0.5, -1., 2., -inf, 4., 5.5]), array([-6., 7., 8., 9., 10., -11.])]",
        "tf.Tensor(\n[[0.5 -1. 2. -inf 4. 5.5]\n [-6. 7. 8. 9. 10. -11.]], shape=(2, 6), dtype=float32)",
        "step 0: [0.5, -1, 2, -inf, 4, 5.5,]\nstep 1: (-6, 7, 8, 9, np.float32(10.0), tensor(-11.))",
    ] {
        assert_eq!(read(text), clean(&[2, 6]), "{text}");
    }
    assert_eq!(
        read("[1.0, -inf]").values,
        Values::F32(vec![1.0, f32::NEG_INFINITY])
    );
}

#[test]
fn a_named_type_gives_back_the_digits_that_printing_dropped() {
    for (text, exact) in [
        ("array([12.3], dtype=float16)", f16::from_f32(12.3).to_f32()),
        ("[np.float16(0.1)]", f16::from_f32(0.1).to_f32()),
        (
            "tensor([0.1001], dtype=torch.bfloat16)",
            bf16::from_f32(0.1).to_f32(),
        ),
    ] {
        assert_eq!(read(text).values, Values::F32(vec![exact]), "{text}");
    }
}

#[test]
fn what_is_abridged_or_unclear_is_refused() {
    for (text, cause) in [
        (
            "[0.5 1.5 ... 2.5]",
            "line 1 column 10: the printout is abridged",
        ),
        (
            "tensor([[0.5, 1.5],\n  ...,\n  [2.5, 3.5]])",
            "line 2 column 3: the printout is abridged",
        ),
        ("[0,5 1,5]", "decimal points"),
        ("[0.5,, 1.5]", "column 6"),
        ("[[1. 2.] [3.]]", "differ in length"),
        ("(1.5)\n(2.5)", "negative number"),
        ("[1. 2.", "truncated"),
        ("[1.0, None]", "\"None\" is not a number"),
        ("array([1., 2.], [3., 4.])", "follows the array"),
        ("logits: [1., 2.]\nprobs: [0.3, 0.7]", "different labels"),
    ] {
        assert_refused(text, cause);
    }
}
