"""Results in a form that compares bit for bit."""

COLUMNS = ("tokens", "logprobs", "ranks", "top_tokens", "top_logprobs", "kept")


def columns(draws):
    # `repr` is exact, and unlike `==` it holds NaN equal to itself.
    arrays = {name: getattr(draws, name) for name in COLUMNS}
    return {name: repr(array.tolist()) for name, array in arrays.items() if array is not None}


def row_of(draws, row):
    """One row's token, logprob and most likely tokens, without padding."""
    top = [token for token in draws.top_tokens.tolist()[row] if token >= 0]
    return draws.tokens.tolist()[row], draws.logprobs.tolist()[row], top
