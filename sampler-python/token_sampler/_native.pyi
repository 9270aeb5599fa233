from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeAlias, final

from typing_extensions import Unpack

from ._params import ArrayLike, ByRow, Params, ParamsByRow

__version__: str
PARAMETERS: tuple[str, ...]

class _DLPack(Protocol):
    def __dlpack__(self, *, stream: Any = ...) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...

_Ids: TypeAlias = Sequence[int] | ArrayLike

class _Request(Params, total=False):
    step: int | None
    index: int | None
    prompt: _Ids | None
    output: _Ids | None
    mask: _Ids | None

class _Requests(ParamsByRow, total=False):
    step: ByRow[int]
    index: ByRow[int]
    prompt: ByRow[_Ids]
    output: ByRow[_Ids]
    mask: ByRow[_Ids]

class CudaError(RuntimeError): ...

class RowError(ValueError):
    draws: Draws

@final
class Array:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    def tolist(self) -> list[Any]: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

# Each array is a torch.Tensor, a numpy.ndarray or an Array, as the logits were.
@final
class Draws:
    @property
    def tokens(self) -> Any: ...
    @property
    def seeds(self) -> Any: ...
    @property
    def logprobs(self) -> Any: ...
    @property
    def ranks(self) -> Any: ...
    @property
    def top_tokens(self) -> Any: ...
    @property
    def top_logprobs(self) -> Any: ...
    @property
    def named_logprobs(self) -> Any: ...
    @property
    def kept(self) -> Any: ...
    @property
    def errors(self) -> dict[int, str]: ...
    @property
    def needs_whole_row(self) -> list[int]: ...
    def __len__(self) -> int: ...

def sample(logits: _DLPack, *, stream: Any = None, check: bool = True, **keywords: Unpack[_Requests]) -> Draws: ...
def score(
    logits: _DLPack, tokens: int | _Ids, *, stream: Any = None, check: bool = True, **keywords: Unpack[_Requests]
) -> Draws: ...

@final
class Shard:
    def __new__(
        cls,
        rank: int,
        ranks: int,
        start: int,
        end: int,
        *,
        top_k: int | None = None,
        logprobs: int | None = None,
        exchanges: int | None = None,
    ) -> Shard: ...

@final
class BatchSampler:
    def __new__(
        cls,
        vocab: int,
        *,
        slots: int | None = None,
        history: int | None = None,
        device: object = None,
        shard: Shard | None = None,
    ) -> BatchSampler: ...
    def grow(self, *, slots: int | None = None, history: int | None = None) -> None: ...
    @property
    def device(self) -> str: ...
    def insert(self, **keywords: Unpack[_Request]) -> int: ...
    def remove(self, slot: int) -> None: ...
    def fork(self, slot: int, index: int) -> int: ...
    def push(self, slot: int, token: int | ArrayLike) -> None: ...
    def roll_back(self, slot: int, count: int) -> None: ...
    def set_params(self, slot: int, **params: Unpack[Params]) -> None: ...
    def set_mask(self, slot: int, mask: _Ids | None) -> None: ...
    def save(self, slot: int) -> str: ...
    def restore(self, snapshot: str) -> int: ...
    def sample(
        self,
        logits: _DLPack,
        slots: Sequence[int | None] | ArrayLike,
        *,
        rows: _Ids | None = None,
        stream: Any = None,
        check: bool = True,
    ) -> Draws: ...
    def offer(
        self, logits: _DLPack, slots: Sequence[int | None] | ArrayLike, *, rows: _Ids | None = None, stream: Any = None
    ) -> Any: ...
    def answer(self, logits: _DLPack, offers: _DLPack, *, stream: Any = None) -> Any: ...
    def merge(self, gathered: _DLPack, *, check: bool = True) -> Draws: ...
    def score_processed(
        self,
        logits: _DLPack,
        slots: Sequence[int | None] | ArrayLike,
        tokens: _Ids,
        *,
        rows: _Ids | None = None,
        stream: Any = None,
        check: bool = True,
    ) -> Draws: ...
    def distribution(self, logits: _DLPack, slot: int, *, stream: Any = None) -> tuple[Any, Any]: ...

@final
class Audit:
    @property
    def rows(self) -> list[dict[str, Any]]: ...
    @property
    def svg(self) -> str: ...
    def _repr_svg_(self) -> str: ...

def audit(
    logits: _DLPack,
    *,
    probs: bool = False,
    methods: Sequence[str] | None = None,
    measure: int | None = None,
    softmax: str = "avx512",
    **keywords: Unpack[_Requests],
) -> Audit: ...

@final
class Replay:
    def __new__(
        cls, seed: int, method: str = "torch-cpu", *, card: tuple[int, int] | None = None, cuda_offset: int = 0
    ) -> Replay: ...
    def multinomial(self, probs: _DLPack, num_samples: int = 1) -> Any: ...
