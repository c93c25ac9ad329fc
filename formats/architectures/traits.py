"""What code outside a declaration may need to know about an architecture."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    """The defaults describe a model whose layers have their original names."""

    added_prefix: str = ""
    """What our layers' names start with and fairseq2's do not. Either spelling is accepted."""
    takes_vocoder: bool = False
    """Whether it can speak, once it has one."""
    has_fragile_tied_output: bool = False
    """Whether its output projection, if that is its embedding too, fails in under five bits."""
    has_off_centre_table: bool = False
    """Whether its tied table's rows share a large vector, which its positions could hold."""
    learns_directions: bool = False
    """Whether it has a token for each language, but translates only as it was fine-tuned to."""
    runs_in: tuple[str, ...] = ()
    """The other programs that know it, if a file is in their format."""
