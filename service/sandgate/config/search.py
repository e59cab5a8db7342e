"""How tools are found."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, NonNegativeInt

from sandgate.config.section import Section


class SearchConfig(Section):
    """Tool search, stubs and the prompt."""

    semantic: bool = False
    """Fuse keyword search with embeddings. Needs the `semantic` extra."""
    model: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    """A folder that holds the embedding model's `tokenizer.json` and `onnx/model_quantized.onnx`.
    Unset, `Xenova/all-MiniLM-L6-v2` is downloaded from the Hugging Face hub."""
    inline_characters: NonNegativeInt = 6000
    """The prompt lists every tool while their one-line stubs fit in this many characters."""
    learn_shapes: bool = True
    """Show the field names and types of a tool's earlier results in its stub, per tenant."""
