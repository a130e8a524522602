"""From the ATen calls of a trace to operations, by the operator table."""

from dataclasses import replace
from operator import getitem
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._pytree import tree_leaves

from bitlens.quant.conversion import batch_axis
from bitlens.quant.conversion.batch_axis import Place
from bitlens.quant.conversion.operators.shapes import Permute, permuted, reshaped
from bitlens.quant.conversion.operators.table import TABLE, Operation, Unsupported, require
from bitlens.quant.conversion.operators.weighted import KBitWeight
from bitlens.quant.quantizers import ActivationQuantizer, WeightQuantizer

QUANTIZERS = (WeightQuantizer, ActivationQuantizer)  # each gives a scale and more with its result
_CONTEXTS = ("wrap_with_autocast", "wrap_with_set_grad_enabled")  # how a trace shows `with`
CHANGED_IN_PLACE = "a tensor is changed in place, through a view"


class TraceReader:
    """Runs a trace on the example, and looks up each call that depends on it."""

    def __init__(self, root: nn.Module, example: Tensor) -> None:
        self._modules, self._example = dict(root.named_modules(remove_duplicate=False)), example
        self._stored = dict(root.named_parameters(remove_duplicate=False))
        shape = tuple(example.shape[1:])
        self._operations = [Operation("input", "", None, [], shape)]
        self._lost: set[Operation] = set()  # refused, and with a result that is no batch
        self._values: dict[fx.Node, Any] = {}
        # What readers are given in a value's place: its operation, or its k-bit weight.
        self._meanings: dict[fx.Node, Any] = {}
        self._versions: dict[fx.Node, int] = {}  # torch counts each tensor's changes in place
        self._places: dict[fx.Node, Place] = {}  # of the batch, where it is not the first axis

    def read(
        self, program: torch.export.ExportedProgram
    ) -> tuple[list[Operation], list[Operation], list[int]]:
        """Those that the results need, those that give them, and each result's batch axis."""
        stored = {**program.constants, **program.state_dict, **self._stored}
        inputs = program.graph.find_nodes(op="placeholder")
        for node, spec in zip(inputs, program.graph_signature.input_specs, strict=True):
            if spec.target is None:
                self._note(node, self._example.clone(), self._operations[0])
            else:
                self._note(node, stored[spec.target])
        nodes = [*filter(self._is_traced, self._run(program.graph_module))]
        results = [*map(self._result, nodes)]
        for node in filter(self._is_stale, nodes):
            self._meanings[node].refusal = CHANGED_IN_PLACE
        needed = {self._operations[0], *results}
        for operation in reversed(dict.fromkeys(self._operations)):
            if operation in needed:
                needed.update(operation.sources)
        axes = [self._places.get(x, Place()).axis for x in nodes]
        return [x for x in dict.fromkeys(self._operations) if x in needed], results, axes

    def _result(self, node: fx.Node) -> Operation:
        result = self._meanings[node]
        if node in self._places:
            result, parts = batch_axis.as_result(result, self._places[node])
            self._operations += parts
        if result.refusal is None and self._values[node].dtype == torch.bool:
            result.refusal = "a result must be in float"
        return result

    def _run(self, code: fx.GraphModule) -> list[fx.Node]:
        """Returns the nodes that give its results."""
        for node in code.graph.nodes:
            if node.op == "get_attr":
                self._note(node, getattr(code, node.target))
            elif node.op == "call_function":
                self._call(node)
        return _nodes_in(node.args)

    def _call(self, node: Any) -> None:
        if node.target.__name__ in _CONTEXTS:
            body, *given = _nodes_in(node.args)
            inputs = self._values[body].graph.find_nodes(op="placeholder")
            for inner, outer in zip(inputs, given, strict=True):
                self._alias(inner, outer)
            self._note(node, self._run(self._values[body]))
        elif node.target is getitem and node.args[0].target.__name__ in _CONTEXTS:
            self._alias(node, self._values[node.args[0]][node.args[1]])
        elif node.target is getitem:
            whole, index = node.args
            meaning = self._meanings[whole]  # a list, unless it has been refused as a whole
            meaning = meaning[index] if isinstance(meaning, list) else meaning
            self._note(node, self._values[whole][index], meaning)
            if whole in self._places:
                self._places[node] = self._places[whole]
        else:
            self._compute(node)

    def _compute(self, node: Any) -> None:
        used = _nodes_in((node.args, node.kwargs))
        is_stale = any(map(self._is_stale, used))
        arguments, keywords = fx.node.map_arg((node.args, node.kwargs), self._values.__getitem__)
        name = name_of(node.target)
        stack = [*node.meta.get("nn_module_stack", {}).values()]
        path = stack[-1][0] if stack else ""
        key: str | type = name
        if name == "whole_layer":
            layer = self._modules[path := node.args[1]]
            value, key, name = layer(*arguments[0]), type(layer), type(layer).__name__
            value = value[0] if isinstance(layer, QUANTIZERS) else value
            if isinstance(layer, WeightQuantizer) and not self._is_traced(used[0]):
                return self._note(node, value, KBitWeight(arguments[0][0], layer.bit_width))
            given = node.args[0]
        else:
            given = _in_full(node)
        # Read first, as the call may change a constant in place.
        given = fx.node.map_arg(given, lambda x: self._meanings.get(x) or self._snapshot(x, node))
        if key == name:
            value = node.target(*arguments, **keywords)
        sources = [self._meanings[x] for x in used if self._is_traced(x)]
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if name.endswith("_like") or name.startswith("new_"):  # they use only its shape
            sources = []
        if not (sources or is_random or is_stale):
            return self._note(node, _trained_like(value, [self._values[x] for x in used]))
        first = value[0] if isinstance(value, tuple | list) and value else value
        shape = tuple(getattr(first, "shape", ()))[1:]
        scope, owner = path.partition(".")[2], self._modules.get(path)
        operation = result = Operation(name, scope, owner, sources, shape)
        keeps_batch = getattr(first, "shape", ())[:1] in ((), self._example.shape[:1])
        try:
            require(not is_stale, CHANGED_IN_PLACE)
            require(bool(sources), "the result would be random")
            require(key in TABLE, "")
            if self._lost.intersection(sources):  # there is nothing to judge it by
                self._lost.add(operation)
            elif self._moves_batch(node, name, first):
                keeps_batch = False
                result = self._following_batch(node, key, operation, first)
            else:
                require(keeps_batch, "it must keep the batch's axis")
                kind = torch.bool if TABLE[key].gives_truths else torch.float32
                require(first.dtype == kind, "only in float32")
                result = _looked_up(key, operation, given)
        except Unsupported as error:
            operation.refusal = str(error)
            if not keeps_batch or first is not value or getattr(first, "dtype", 0) != torch.float32:
                self._lost.add(operation)
        self._operations += [*operation.parts, operation]
        return self._note(node, value, result)

    def _moves_batch(self, node: Any, name: str, result: Tensor) -> bool:
        """Whether a source or the result does not have the batch as its first axis."""
        if any(x in self._places for x in node.all_input_nodes):
            return True
        if not (batch_axis.may_move_it(name) and result.ndim and result.is_floating_point()):
            return False
        return len(result) != batch_axis.ROWS or self._place_after(node) != Place()

    def _place_after(self, node: Any) -> Place:
        def marked(row: int) -> Tensor:
            def given(each: fx.Node) -> Any:
                value, place = self._values[each], self._places.get(each, Place())
                return batch_axis.marked(value, place, row) if self._is_traced(each) else value

            arguments, keywords = fx.node.map_arg((node.args, node.kwargs), given)
            result = node.target(*arguments, **keywords)
            return result if torch.is_tensor(result) else result[0]

        return batch_axis.place_in(*map(marked, range(batch_axis.ROWS)))

    def _following_batch(self, node: Any, key: Any, call: Operation, first: Tensor) -> Any:
        """Look a call up as it would be for a batch of one."""
        require(key == call.name and batch_axis.can_follow(key), "only with the batch's axis first")
        given = {x: self._values[x] for x in _nodes_in(node.args) if self._is_traced(x)}
        require(all(x.dtype == torch.float32 for x in (first, *given.values())), "only in float32")
        sources: dict[fx.Node, Any] = {}
        shared, place = set(), self._place_after(node)
        for each, value in given.items():
            require(value.ndim > 0, batch_axis.KEEP_APART)
            own = self._places.get(each, Place())
            sources[each] = reshaped(call, self._meanings[each], own.for_one(value.shape))
            shared |= {own.axis, own.axis - value.ndim}
        for each in _nodes_in(node.args) if key != "linear" else ():
            sides = (1,) * first.ndim + getattr(self._values[each], "shape", ())
            is_alike = each in given or sides[place.axis - first.ndim] == 1
            require(is_alike, "a constant must be alike for the whole batch")
        call.shape, call.sources = place.for_one(first.shape), [*sources.values()]
        arguments = fx.node.map_arg(
            _in_full(node), lambda x: sources.get(x) or self._meanings[x] or self._values[x]
        )
        arguments = batch_axis.with_axes_for_one(node.target, arguments, key, shared)
        result = _looked_up(key, call, arguments)
        if place != Place() or call.shape[0] > 1:
            self._places[node] = place
            return result
        self._operations += [*call.parts, call]  # as it may be a source of what follows
        after = replace(call, parts=[])
        results = [reshaped(after, x, x.shape[1:]) for x in tree_leaves(result)]
        self._operations += after.parts
        return results if isinstance(result, list) else results[0]

    def _snapshot(self, constant: fx.Node, call: Any) -> Any:
        value = self._values[constant]
        changes_it = call.target.__name__.partition(".")[0].endswith("_")
        return value.clone() if changes_it and torch.is_tensor(value) else value

    def _note(self, node: fx.Node, value: Any, meaning: Any = None) -> None:
        self._values[node], self._meanings[node] = value, meaning
        self._versions[node] = getattr(value, "_version", 0)

    def _alias(self, node: fx.Node, other: fx.Node) -> None:
        self._note(node, self._values[other], self._meanings[other])
        self._versions[node] = self._versions[other]
        if other in self._places:
            self._places[node] = self._places[other]

    def _is_traced(self, node: fx.Node) -> bool:
        return isinstance(self._meanings[node], Operation)

    def _is_stale(self, node: fx.Node) -> bool:
        return getattr(self._values[node], "_version", 0) != self._versions[node]


def name_of(operator: Any) -> str:
    """As the table has it."""
    return operator.__name__.partition(".")[0].strip("_")


def _looked_up(key: Any, call: Operation, given: Any) -> Any:
    entry, (source, *others) = TABLE[key], call.sources
    has_one_source = not others and source is given[0]
    require(entry.several_sources or has_one_source, "only of one tensor, with constant settings")
    call.is_nonnegative = entry.sign == "nonnegative" or (
        entry.sign == "kept" and all(x.is_nonnegative for x in call.sources)
    )
    found = entry.read(call, *given)
    if not isinstance(found, nn.Module):
        return found
    if entry.is_pointwise and isinstance(source.layer, Permute):
        # It goes first, so that it stays beside its layer, and the permutation meets its inverse.
        part = call.part(found, source.sources[0])
        part.is_nonnegative = call.is_nonnegative
        return permuted(call, part, source.layer.order)
    call.layer = found
    return call


def _trained_like(constant: Any, given: list[Any]) -> Any:
    """What is computed from parameters alone is trained in their place."""
    is_trained = any(isinstance(x, nn.Parameter) and x.requires_grad for x in given)
    if isinstance(constant, tuple | list):
        return [_trained_like(each, given) for each in constant]
    is_new = type(constant) is Tensor and constant.is_floating_point()
    return nn.Parameter(constant.clone()) if is_trained and is_new else constant


def _in_full(node: Any) -> list[Any]:
    """A call's arguments in the order of its schema, defaults and all."""
    schema = getattr(node.target, "_schema", None)
    rest = schema.arguments[len(node.args) :] if schema else []
    return [*node.args, *(node.kwargs.get(x.name, x.default_value) for x in rest)]


def _nodes_in(arguments: Any) -> list[fx.Node]:
    nodes: list[Any] = []
    fx.node.map_arg(arguments, nodes.append)
    return nodes
