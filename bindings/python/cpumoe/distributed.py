"""Expert parallelism on torch.distributed: each rank holds a range of every layer's experts."""

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ._errors import ArgumentError
from ._layer import Layer

__all__ = ["ParallelLayer", "even_share"]


def even_share(experts: int, group: dist.ProcessGroup | None = None) -> range:
    """This rank's range of experts, for `cpumoe.load(path, held_experts=...)`."""
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    if experts < ranks:
        raise ArgumentError(f"{experts} experts can't be shared between {ranks} ranks")
    return range(experts * rank // ranks, experts * (rank + 1) // ranks)


def _as_bytes(rows: Tensor) -> Tensor:
    return rows.contiguous().view(torch.uint8)


class ParallelLayer(nn.Module):
    """A layer whose experts are spread over the ranks of a group, in ranges of any sizes.

    All ranks must make it, and later call it, together. Each brings its own tokens, or none, in the
    same type. A token goes once to each other rank that has any of its experts, and that rank's
    sum comes back in float32. If a rank dies, the others get an error from torch.distributed.
    """

    def __init__(self, layer: Layer, group: dist.ProcessGroup | None = None) -> None:
        super().__init__()
        self._layer, self._routed, self._group = layer, layer._without_shared_expert(), group
        self.bytes_sent = 0

        held = torch.tensor([layer.held_experts.start, layer.held_experts.stop])
        self._runs = [torch.empty_like(held) for _ in range(dist.get_world_size(group))]
        dist.all_gather(self._runs, held, group)
        runs = sorted(run.tolist() for run in self._runs)
        if [start for start, _ in runs] + [layer.experts] != [0] + [stop for _, stop in runs]:
            raise ArgumentError(
                f"the ranks hold the runs {runs}; expected each of the {layer.experts} experts once"
            )

    def _exchange(self, rows: Tensor, sending: list[int], receiving: list[int]) -> Tensor:
        received = rows.new_empty((sum(receiving), rows.shape[1]))
        dist.all_to_all_single(received, rows, receiving, sending, self._group)
        self.bytes_sent += rows.nbytes
        return received

    def _tokens_for_each_rank(self, ids: Tensor) -> list[Tensor]:
        wanted = [((ids >= start) & (ids < stop)).any(dim=1) for start, stop in self._runs]
        wanted[dist.get_rank(self._group)].fill_(False)
        return [each.nonzero()[:, 0] for each in wanted]

    def _serve(self, received: Tensor, dtype: torch.dtype, slots: int) -> Tensor:
        """Runs our experts for other ranks. Each row has a token's ids, weights and input."""
        sums = torch.empty((len(received), self._layer.hidden), dtype=torch.float32)
        if len(received):
            ids, weights, x = (
                part.clone(memory_format=torch.contiguous_format)
                for part in received.tensor_split([4 * slots, 8 * slots], dim=1)
            )
            self._routed(
                x.view(dtype), ids.view(torch.int32), weights.view(torch.float32), out=sums
            )
        return sums

    @torch.no_grad()
    def forward(
        self, x: Tensor, ids: Tensor | None = None, weights: Tensor | None = None
    ) -> Tensor:
        """Takes and gives what `Layer.__call__` does."""
        if ids is None and weights is None:
            ids, weights = self._layer.route(x)
        # Our own experts go first, which checks the arguments: no rank may fail between exchanges.
        y = self._layer(x, ids, weights, out=torch.empty(x.shape, dtype=torch.float32))
        assert ids is not None and weights is not None
        slots, hidden = ids.shape[-1], self._layer.hidden
        ids, weights = ids.reshape(-1, slots).int(), weights.reshape(-1, slots).float()
        rows = x.reshape(-1, hidden).to(torch.float32 if x.dtype == torch.float64 else x.dtype)

        tokens = self._tokens_for_each_rank(ids)
        form = slots, (torch.float32, torch.float16, torch.bfloat16).index(rows.dtype)
        told = torch.tensor([[len(each), *form] for each in tokens])
        heard = torch.empty_like(told)
        dist.all_to_all_single(heard, told, group=self._group)
        if not torch.equal(heard[:, 1:], told[:, 1:]):
            raise ArgumentError(
                "the ranks differ in their tokens' type, or in their number of slots"
            )

        sending, receiving, order = told[:, 0].tolist(), heard[:, 0].tolist(), torch.cat(tokens)
        packed = torch.cat([_as_bytes(each[order]) for each in (ids, weights, rows)], dim=1)
        sums = self._serve(self._exchange(packed, sending, receiving), rows.dtype, slots)
        y.view(-1, hidden).index_add_(0, order, self._exchange(sums, receiving, sending))
        return y.to(rows.dtype)
