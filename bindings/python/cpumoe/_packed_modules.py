"""The modules that `from_pretrained` puts in the place of a transformers model's own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ._matrix import Matrix
from .torch import PackedLayer, PackedLinear


def bias_of(matrix: Matrix) -> Tensor | None:
    return matrix(torch.zeros(matrix.columns)) if matrix._descriptor.bias else None


def expand(matrix: Matrix) -> Tensor:
    """The matrix's weights as float32.

    They are found by multiplying it by unit vectors, 512 at a time. Those are scaled by 127, an
    input that the library quantizes exactly.
    """
    weights, bias = torch.empty(matrix.rows, matrix.columns), bias_of(matrix)
    for first in range(0, matrix.columns, 512):
        columns = weights[:, first : first + 512]
        units = torch.zeros(columns.shape[1], matrix.columns)
        units.diagonal(first).fill_(127)
        columns.copy_((matrix(units) - (0 if bias is None else bias)).T / 127)
    return weights


class _Weight:
    """Stands for a packed layer's `weight`. Model code mostly asks for its type or device,
    which costs nothing. For anything else it is expanded, and that copy is kept."""

    _is_hf_initialized = True  # or transformers would fill it with random numbers
    requires_grad = False

    def __init__(self, matrix: Matrix, dtype: torch.dtype) -> None:
        self.dtype, self.device = dtype, torch.device("cpu")
        self.shape = torch.Size((matrix.rows, matrix.columns))
        self._matrix = matrix
        self._expanded: Tensor | None = None

    def _tensor(self) -> Tensor:
        if self._expanded is None or self._expanded.dtype != self.dtype:
            self._expanded = expand(self._matrix).to(self.dtype)
        return self._expanded

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        args, named = tree_map_only(cls, cls._tensor, (args, kwargs or {}))
        return function(*args, **named)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(name)
        return getattr(self._tensor(), name)

    def __getitem__(self, index: Any) -> Tensor:
        return self._tensor()[index]

    def __matmul__(self, other: Tensor) -> Tensor:
        return self._tensor() @ other


class LinearOfModel(PackedLinear):
    """A `PackedLinear` with those attributes of an nn.Linear that model code reads."""

    def __init__(self, matrix: Matrix, dtype: torch.dtype) -> None:
        super().__init__(matrix)
        self.weight = _Weight(matrix, dtype)
        self.bias = None if (bias := bias_of(matrix)) is None else bias.to(dtype)

    def _apply(self, convert: Callable[[Tensor], Tensor], recurse: bool = True) -> "LinearOfModel":
        """`model.to(dtype)` and its like come through here."""
        self.weight.dtype = convert(torch.empty(0, dtype=self.weight.dtype)).dtype
        self.bias = None if self.bias is None else self.bias.to(self.weight.dtype)
        return self

    def __deepcopy__(self, _: object) -> "LinearOfModel":
        return LinearOfModel(self._packed, self.weight.dtype)


class Llama4Experts(PackedLayer):
    """The experts of Llama 4, which has an interface of its own.

    The input has a copy of all the tokens for each expert, already multiplied by the routes'
    weights. So a row is all zeros where the token didn't choose that expert.
    """

    def forward(self, x: Tensor, *_: Tensor | None, **__: Tensor | None) -> Tensor:
        experts = self._packed._descriptor.experts
        ids = torch.arange(experts).repeat_interleave(len(x) // experts)[:, None]
        chosen = x.any(dim=-1, keepdim=True)
        return super().forward(x, ids.where(chosen, -1), chosen.float())
