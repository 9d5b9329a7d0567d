"""What serving needs to know of a model: its inputs, and what the axes of its outputs count."""

from typing import Any, NamedTuple

from graft_trees.layout import Input, InputLayout
from graft_trees.schema import Field


class OutputAxes(NamedTuple):
    """What one output's axes count. A member is the index of a tree or array within its example.

    Attributes:
        packed: The member whose packed nodes the first axis counts, or `None` for the examples.
        padded: For each later axis, the member whose padded length it has, if any. `None` if the
            later axes have fixed sizes.
        is_inferred: False if an op of the model's, such as `numpy_function`, hid a later size.
    """

    packed: int | None
    padded: tuple[int | None, ...] | None
    is_inferred: bool = True


class Signature(NamedTuple):
    layout: InputLayout
    outputs: tuple[OutputAxes, ...]

    def suits(self, layout: InputLayout) -> bool:
        """Whether the model would get the same fields, in the same places."""
        ours, theirs = (
            [each.by_name, *((member, field.name, field.row) for member, field in each.inputs)]
            for each in (self.layout, layout)
        )
        return ours == theirs

    def as_json(self) -> dict[str, Any]:
        return {
            "inputs": [
                {"member": member, **field._asdict()} for member, field in self.layout.inputs
            ],
            "by_name": self.layout.by_name,
            "outputs": [each._asdict() for each in self.outputs],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Signature":
        inputs = (
            Input(
                each["member"], Field(each["name"], each["kind"], each["dtype"], (*each["shape"],))
            )
            for each in saved["inputs"]
        )
        outputs = (
            OutputAxes(each["packed"], each["padded"] and (*each["padded"],), each["is_inferred"])
            for each in saved["outputs"]
        )
        return cls(InputLayout(tuple(inputs), saved["by_name"]), tuple(outputs))
