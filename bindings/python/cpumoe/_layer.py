"""A whole MoE layer."""

from ctypes import byref, c_float, c_void_p, pointer
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from . import _library
from ._arrays import (
    Array,
    View,
    as_rows,
    empty_like,
    float_rows,
    is_tensor,
    native_view_of,
    output_for,
    overlap,
    view_of,
)
from ._borrower import Borrower, copy_of
from ._context import Closable, Context, Job, checking_context, whole_number, workspaces_for
from ._errors import ArgumentError
from ._library import c
from ._matrix import Matrix, batch_of

# In the order of the library's enums.
Activation = Literal["silu", "gelu", "gelu_tanh", "relu", "relu_squared", "swiglu_oai", "situ"]
Scoring = Literal["softmax", "sigmoid", "sqrt_softplus", "sparsemixer"]


def _place_in(choices: object, value: str, name: str) -> int:
    if value not in get_args(choices):
        raise ArgumentError(f"{name} is {value!r}; expected one of: {' '.join(get_args(choices))}")
    return get_args(choices).index(value)


def _read_routes(ids: Any, weights: Any, tokens: int) -> tuple[View, View]:
    given, factors = native_view_of(ids, "ids"), native_view_of(weights, "weights")
    if "int" not in given.dtype or not given.shape or not given.shape[-1]:
        raise ArgumentError(
            f"ids is {given.dtype} {given.shape}; expected integers, [tokens, slots]"
        )
    if factors.shape != given.shape or "float" not in factors.dtype:
        raise ArgumentError(
            f"weights is {factors.dtype} {factors.shape}; expected floats {given.shape}"
        )
    rows = as_rows(given, "int32")
    if rows.shape[0] != tokens:
        raise ArgumentError(
            f"ids has {rows.shape[0]} rows; expected one for each of the {tokens} tokens"
        )
    if (
        given.dtype != "int32"
        and tokens
        and not -(2**31) <= int(given.array.min()) <= int(given.array.max()) < 2**31
    ):
        raise ArgumentError("ids has a value beyond int32")
    return rows, as_rows(factors, "float32")


def _snapshot(array: Any) -> Any:
    return None if array is None else array.clone() if is_tensor(array) else np.array(array)


class Norm(NamedTuple):
    """An RMS norm within a `Layer`. The `weight` of `expert_norm` may have a row for each expert.

    With `weight_first`, the weight multiplies the values before the norm, rather than after it.
    """

    epsilon: float
    weight: Any = None
    weight_first: bool = False


class Layer(Borrower[_library.Layer]):
    """A MoE layer: from `Model.layer`, or from arrays, which it borrows for as long as it lives.

    Each matrix is an array of floats or a `Matrix`. `gate`, `up` and `down` have one for each
    expert. A `router` chooses `top_k` experts for each token. Without one, each call must bring its
    own routes: the ids of the experts, and the weights of their results.

    To hold only a range of a larger layer's experts, give that layer's count as `experts`, and the
    start of the range as `first_expert`. The other arguments are the fields of `cpumoe_layer`,
    which cpumoe.h explains.
    """

    def __init__(
        self,
        *,
        up: Any,
        down: Any,
        gate: Any = None,
        activation: Activation = "silu",
        clamp: float = 0,
        interleaved: bool = False,
        router: Any = None,
        top_k: int = 0,
        scoring: Scoring = "softmax",
        renormalize: bool = False,
        route_scale: float = 1,
        selection_bias: Any = None,
        groups: int = 1,
        top_groups: int = 1,
        weight_inputs: bool = False,
        shared_gate: Any = None,
        shared_up: Any = None,
        shared_down: Any = None,
        shared_router: Any = None,
        shared_clamp: float = 0,
        experts: int | None = None,
        first_expert: int = 0,
        gate_cap: float = 0,
        up_cap: float = 0,
        logit_cap: float = 0,
        swiglu_alpha: float = 1.702,
        sparsemixer_epsilon: float = 0,
        clamp_after: bool = False,
        bias_on_logits: bool = False,
        group_by_best: bool = False,
        route_scales: Any = None,
        identity_experts: int = 0,
        to_latent: Any = None,
        from_latent: Any = None,
        router_norm: Norm | None = None,
        routed_input_norm: Norm | None = None,
        expert_norm: Norm | None = None,
        routed_output_norm: Norm | None = None,
        shared_input_norm: Norm | None = None,
        shared_output_norm: Norm | None = None,
        output_norm: Norm | None = None,
    ) -> None:
        descriptor = _library.Layer(
            activation=_place_in(Activation, activation, "activation"),
            scoring=_place_in(Scoring, scoring, "scoring"),
            clamp=clamp,
            shared_clamp=shared_clamp,
            interleaved=interleaved,
            renormalize=renormalize,
            route_scale=route_scale,
            weight_inputs=weight_inputs,
            top_k=whole_number(top_k, "top_k"),
            groups=whole_number(groups, "groups"),
            top_groups=whole_number(top_groups, "top_groups"),
            first_expert=whole_number(first_expert, "first_expert"),
            gate_cap=gate_cap,
            up_cap=up_cap,
            logit_cap=logit_cap,
            swiglu_alpha=swiglu_alpha,
            sparsemixer_epsilon=sparsemixer_epsilon,
            clamp_after=clamp_after,
            bias_on_logits=bias_on_logits,
            group_by_best=group_by_best,
            identity_experts=whole_number(identity_experts, "identity_experts"),
        )
        super().__init__(descriptor)
        stack = self._attach("up", up, None)
        if len(stack) != 1 or not stack[0]:
            raise ArgumentError("up must have a matrix for each expert: [experts, rows, columns]")
        end = first_expert + stack[0]
        total = whole_number(end + identity_experts if experts is None else experts, "experts")
        if identity_experts and end + identity_experts > total:
            raise ArgumentError(f"{end} + {identity_experts} experts are more than {total}")
        self._descriptor.experts = total
        # Identity experts have the highest ids, so the layer with the last range holds them too.
        self._descriptor.held_experts = stack[0] + (
            identity_experts if end + identity_experts == total else 0
        )
        self._attach("down", down, stack)
        if gate is not None:
            self._attach("gate", gate, stack)
        singles = {
            "router": router,
            "shared_gate": shared_gate,
            "shared_up": shared_up,
            "shared_down": shared_down,
            "shared_router": shared_router,
            "to_latent": to_latent,
            "from_latent": from_latent,
        }
        for name, weights in singles.items():
            if weights is not None:
                self._attach(name, weights, ())
        for name, values in ("selection_bias", selection_bias), ("route_scales", route_scales):
            if values is not None:
                setattr(self._descriptor, name, self._keep_floats(values, name, (total,)))
        latent = self._descriptor.down.contents.rows
        for name, norm, count in (
            ("router_norm", router_norm, self.hidden),
            ("routed_input_norm", routed_input_norm, latent),
            ("expert_norm", expert_norm, latent),
            ("routed_output_norm", routed_output_norm, latent),
            ("shared_input_norm", shared_input_norm, self.hidden),
            ("shared_output_norm", shared_output_norm, self.hidden),
            ("output_norm", output_norm, self.hidden),
        ):
            if norm is not None:
                self._attach_norm(name, norm, count, stack)
        self._check()

    @classmethod
    def _of_model(cls, descriptor: _library.Layer, model: Closable[Any]) -> "Layer":
        self = cls.__new__(cls)
        Borrower.__init__(self, copy_of(descriptor))
        self._models = [model]
        return self

    def _attach(self, name: str, weights: Any, stack: tuple[int, ...] | None) -> tuple[int, ...]:
        try:
            matrix = weights if isinstance(weights, Matrix) else Matrix(weights)
        except ArgumentError as error:
            raise ArgumentError(f"{name}: {error}") from None
        if stack is not None and matrix._stack != stack:
            expected = f"{stack[0]} matrices" if stack else "one matrix"
            raise ArgumentError(f"{name} is {matrix!r}; expected {expected}")
        setattr(self._descriptor, name, pointer(self._take_in(matrix)))
        return matrix._stack

    def _keep_floats(self, values: Any, name: str, shape: tuple[int, ...]) -> int:
        """Holds the values as contiguous float32, and returns their address."""
        given = view_of(values, name)
        if given.shape != shape:
            raise ArgumentError(f"{name} has the shape {given.shape}; expected {shape}")
        return self._keep(as_rows(view_of(given.array.reshape(-1), name), "float32")).address

    def _attach_norm(self, name: str, norm: Norm, count: int, stack: tuple[int, ...]) -> None:
        if not isinstance(norm, Norm) or not c_float(norm.epsilon).value > 0:
            raise ArgumentError(f"{name} must be a cpumoe.Norm with a positive epsilon")
        described = _library.Norm(epsilon=norm.epsilon, weight_first=norm.weight_first)
        if norm.weight is not None:
            described.per_expert = len(view_of(norm.weight, name).shape) > 1
            shape = (*stack, count) if described.per_expert else (count,)
            described.weight = self._keep_floats(norm.weight, name, shape)
        setattr(self._descriptor, name, described)

    def _check(self) -> None:
        """Makes a call with no tokens, so that a bad argument raises when the layer is made."""
        descriptor, _held = self._for_call()
        checking_context()._opened().run(
            c.cpumoe_forward, byref(descriptor), byref(_library.Batch())
        )

    def _without(self, *fields: str) -> "Layer":
        part = Layer.__new__(Layer)
        Borrower.__init__(part, _library.Layer())
        part._descriptor = part._take_in(self)
        for name in fields:
            setattr(part._descriptor, name, _library.Norm() if name.endswith("_norm") else None)
        return part

    def _without_shared_expert(self) -> "Layer":
        parts = "gate", "up", "down", "router", "input_norm", "output_norm"
        return self._without(*(f"shared_{name}" for name in parts))

    def _experts_alone(self) -> "Layer":
        """What an experts module of transformers computes: the rest is in the modules around it."""
        return self._without_shared_expert()._without(
            "router",
            "to_latent",
            "from_latent",
            "routed_input_norm",
            "routed_output_norm",
            "output_norm",
        )

    @property
    def hidden(self) -> int:
        """The number of values in a token."""
        return int((self._descriptor.from_latent or self._descriptor.down).contents.rows)

    @property
    def experts(self) -> int:
        return int(self._descriptor.experts)

    @property
    def held_experts(self) -> range:
        """The experts whose weights this layer has. Routes to the others are skipped."""
        first = self._descriptor.first_expert
        return range(first, first + self._descriptor.held_experts)

    @property
    def top_k(self) -> int:
        return int(self._descriptor.top_k)

    def _prepare(
        self, x: Array, ids: Any, weights: Any, out: Array | None
    ) -> tuple[Array, _library.Batch, object]:
        """The array to return, the batch, and what must live until the call ends."""
        if (ids is None) != (weights is None):
            raise ArgumentError(
                f"ids and weights go together, and {'ids' if ids is None else 'weights'} is missing"
            )
        given = view_of(x, "x")
        rows = float_rows(given, "x", self.hidden)
        y: Array
        y, result = output_for(given, rows, self.hidden, out)
        if out is not None and overlap(rows, result) and rows[1:] != result[1:]:
            raise ArgumentError("out overlaps x, but isn't the same array")

        batch = batch_of(rows, result)
        if ids is None:
            return y, batch, (rows, result)
        chosen, factors = _read_routes(ids, weights, rows.shape[0])
        batch.slots, batch.ids, batch.weights = chosen.shape[1], chosen.address, factors.address
        batch.ids_stride, batch.weights_stride = chosen.stride(-2), factors.stride(-2)
        return y, batch, (rows, result, chosen, factors)

    def __call__(
        self,
        x: Array,
        ids: Any = None,
        weights: Any = None,
        *,
        out: Array | None = None,
        context: Context | None = None,
    ) -> Array:
        """Computes the layer for tokens [..., hidden]. The result is like `x`, or goes into `out`.

        `ids` and `weights`, [..., slots], replace the router's choice. An id of -1 skips its slot.
        The weights are used as they are: `renormalize` and the scales belong to the router.
        """
        y, batch, _arrays = self._prepare(x, ids, weights, out)
        descriptor, _held = self._for_call()
        workspaces_for(context, is_tensor(x)).run(c.cpumoe_forward, byref(descriptor), byref(batch))
        return y

    def submit(
        self,
        x: Array,
        ids: Any = None,
        weights: Any = None,
        *,
        out: Array | None = None,
        context: Context | None = None,
    ) -> Job[Array]:
        """Starts the same call on another thread, and returns. The job's `wait` gives the result.

        It works on copies of `x` and the routes. Until then, leave `out` and the layer's tensors
        alone.
        """
        x, ids, weights = map(_snapshot, (x, ids, weights))
        y, batch, arrays = self._prepare(x, ids, weights, out)
        descriptor, held = self._for_call()
        return workspaces_for(context, is_tensor(x)).submit(
            y, (self, held, arrays), byref(descriptor), byref(batch)
        )

    def route(self, x: Array, *, context: Context | None = None) -> tuple[Array, Array]:
        """Runs the router alone: int32 ids and float32 weights, [..., top_k], best first."""
        given = view_of(x, "x")
        rows = float_rows(given, "x", self.hidden)
        ids, weights = (
            empty_like(rows, (*given.shape[:-1], self.top_k), kind) for kind in ("int32", "float32")
        )
        descriptor, _held = self._for_call()
        workspaces_for(context, is_tensor(x)).run(
            c.cpumoe_route,
            byref(descriptor),
            byref(batch_of(rows, rows)),
            c_void_p(ids.address),
            c_void_p(weights.address),
        )
        return ids.array, weights.array

    def __repr__(self) -> str:
        up = c.cpumoe_format_describe(self._descriptor.up.contents.format).contents.name.decode()
        return f"Layer(hidden={self.hidden}, experts={self.experts}, top_k={self.top_k}, {up})"
