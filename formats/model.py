"""The one data type that every stage takes and returns."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from unity_ggml.base.errors import UnityError, examples
from unity_ggml.formats.layer import Config, Layer, Role, TensorSpec
from unity_ggml.formats.protocol import ENCODER, Protocol
from unity_ggml.formats.tensor import Tensor
from unity_ggml.formats.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Model:
    """An immutable model. A declaration is a `Model` that has no tensors yet."""

    architecture: str
    hparams: Config
    root: Layer
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    ties: Mapping[str, str] = field(default_factory=dict)
    """Maps a tensor to the one whose values it shares. `tensors` need not hold the first."""
    vocabulary: Vocabulary | None = None
    target_vocabulary: Vocabulary | None = None
    name: str = ""
    license: str = ""
    base_license: str = ""
    """The licence of what it was made from, if that forbids commercial use and its own does not."""
    recipe: str = ""
    """The JSON of the recipe that chose the tensors' types."""
    probes: bytes = b""
    """The JSON of each layer's expected output, for `check`. Encoding again drops it."""
    generation: Config = field(default_factory=dict)
    """The defaults of search or sampling that came with it, under the runtime's names."""
    protocol: Protocol = field(default_factory=Protocol)
    """It counts only where there is a vocabulary."""

    @cached_property
    def layers(self) -> dict[str, Layer]:
        return dict(self.root.walk())

    @cached_property
    def specs(self) -> dict[str, TensorSpec]:
        return self.root.tensor_specs()

    @property
    def vocabularies(self) -> list[Vocabulary]:
        """The source's comes first and the target's last. They may be one, or there may be none."""
        return [each for each in (self.vocabulary, self.target_vocabulary) if each]

    @property
    def shares_tokens(self) -> bool:
        """Whether an id is the same token in the source and in the target."""
        return len({each.pieces for each in self.vocabularies}) == 1

    @property
    def own_protocol(self) -> Protocol:
        """The protocol of the parts that it has. Without a decoder, any model is an encoder."""
        has_decoder = "text_decoder" in self.layers
        return self.protocol if has_decoder else replace(self.protocol, role=ENCODER)

    @property
    def num_parameters(self) -> int:
        """The number of trained weights, counting a tied table once."""
        computed = (Role.POSITIONS, Role.COUNTER)
        return sum(
            tensor.size
            for name, tensor in self.tensors.items()
            if name not in self.ties
            and self.specs[name].role not in computed
            and ".running_" not in name
        )

    @property
    def is_quantized(self) -> bool:
        return any(tensor.type.is_quantized for tensor in self.tensors.values())

    @property
    def is_tuned(self) -> bool:
        return any(tensor.tuned_distance is not None for tensor in self.tensors.values())

    def tensor(self, name: str) -> Tensor:
        """Returns the tensor that a runtime reads for `name`: its own, or the one it is tied to."""
        return self.tensors[name if name in self.tensors else self.ties[name]]

    def has_tensor(self, name: str) -> bool:
        return name in self.tensors or self.ties.get(name) in self.tensors

    def check_tensors(
        self,
        where: str,
        unexpected: Collection[str] = (),
        keys: Mapping[str, str] | None = None,
        advice: str = "",
    ) -> None:
        """Raises one error that counts the missing, unexpected and misshapen tensors.

        `keys` gives what the source calls each tensor. `advice` is the message's last line.
        """
        missing, misshapen = [], []
        for name, spec in self.specs.items():
            key = keys.get(name, name) if keys else name
            label = name if key == name else f"{key} ({name})"
            owner = self.ties.get(name, name)
            tensor = self.tensors.get(name)
            if (
                owner not in self.specs
                or owner in self.ties
                or self.specs[owner].shape != spec.shape
            ):
                misshapen.append(f"{label}: cannot be tied to {owner}")
            elif tensor is None:
                if owner == name:
                    missing.append(label)
            elif tensor.shape != spec.shape:
                misshapen.append(f"{label}: expected {spec.shape}, found {tensor.shape}")
            elif tensor.type.is_integer and spec.role is not Role.COUNTER:
                misshapen.append(f"{label}: expected floating point, found {tensor.type}")
        extra = [*unexpected, *(name for name in self.tensors if name not in self.specs)]
        problems = [
            *examples("missing", missing),
            *examples("unexpected", extra),
            *examples("misshapen", misshapen),
        ]
        if problems:
            title = f"{where}: the tensors do not match the model's config"
            raise UnityError("\n".join([title, *problems, advice]).rstrip())
