"""Decides which files lose nothing. A file passes only on evidence, never for lack of it."""

from __future__ import annotations

from dataclasses import dataclass

from unity_ggml.toolkit.comparison.results import FileResult

NO_LOSS, SMALL_LOSS, LOSS = "no loss", "small loss", "loss"
CLOSE, DIFFERS = "close", "differs"  # Without references, a change is not known to be a loss.
UNDECIDED = "undecided"
PASSES = (NO_LOSS, CLOSE)

# Resampling a few inputs that happen to be unchanged gives an interval of no width.
_MIN_INPUTS, _MIN_TOKENS = 30, 1000
# The largest loss or distance that a passing file's interval may reach, and that in words.
_MARGINS = {"chrf": (0.5, "0.5 chrF"), "wer": (0.01, "1 point of WER"), "kl": (0.01, "0.01")}
# The KL leaves out the tokens that a trimmed file lacks.
_MIN_COVERAGE = 0.999
# Unrelated text in the same language scores about this, whichever file wrote it.
_CHANCE_CHRF, _CHANCE_WER = 20, 0.8


@dataclass(frozen=True)
class Judge:
    figure: str
    """The key of the figure that decides: `chrf` or `wer` with references, and else `kl`."""
    doubt: str
    """Why the inputs can decide nothing, if they cannot."""

    @staticmethod
    def of(base: FileResult, num_inputs: int, num_tokens: int, transcribes: bool) -> Judge:
        """`base` has figures only if there are references."""
        figure = "kl" if not base.figures else "wer" if transcribes else "chrf"
        doubt = ""
        if num_inputs < _MIN_INPUTS or num_tokens < _MIN_TOKENS:
            doubt = (
                f"a verdict takes {_MIN_INPUTS} different inputs and {_MIN_TOKENS:,} tokens of"
                f" output, and these have {num_inputs:,} and {num_tokens:,}"
            )
        elif (figure == "chrf" and base.figures["chrf"].value < _CHANCE_CHRF) or (
            figure == "wer" and base.figures["wer"].value > _CHANCE_WER
        ):
            doubt = "the base itself hardly matches the references; check their order and language"
        return Judge(figure, doubt)

    def verdict(self, file: FileResult) -> str:
        if self.doubt:
            return UNDECIDED
        margin, _ = _MARGINS[self.figure]
        if self.figure == "kl":
            kl, coverage = file.figures["kl"], file.figures.get("coverage")
            if kl.low > margin or (coverage and coverage.high < _MIN_COVERAGE):
                return DIFFERS
            is_covered = not coverage or coverage.low >= _MIN_COVERAGE
            return CLOSE if kl.high <= margin and is_covered else UNDECIDED
        _, low, high = file.differences[self.figure]
        least_loss, most_loss = (low, high) if self.figure == "wer" else (-high, -low)
        if least_loss > 0:
            return SMALL_LOSS if most_loss <= margin else LOSS
        return NO_LOSS if most_loss <= margin else UNDECIDED

    def basis(self) -> str:
        _, margin = _MARGINS[self.figure]
        if self.figure == "kl":
            return (
                "Without references, only change is measured, and not loss. A file is close if the"
                f" whole 95% interval of its mean KL is under {margin}."
            )
        return (
            "A file shows no loss if the 95% interval of its paired difference reaches 0 or"
            f" better, and rules out a loss of over {margin}."
        )

    def conclusion(self, choice: str | None) -> str:
        """`choice` is the name of the smallest file that passed."""
        if self.doubt:
            return f"No file is chosen: {self.doubt}."
        claim = "is close to the base" if self.figure == "kl" else "shows no loss"
        if choice is None:
            return "No file passes. More inputs can settle one that is undecided."
        return f"The smallest file that {claim} is {choice}."
