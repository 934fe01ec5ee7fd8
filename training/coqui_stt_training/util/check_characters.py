"""Print the characters that the transcripts of some manifests use."""

from dataclasses import dataclass

from coqui_stt_training.compat.commands.check_characters import check_characters
from coqui_stt_training.config.command import command
from coqui_stt_training.config.fields import flag
from coqui_stt_training.config.flags import Flags


@dataclass
class CharacterFlags(Flags):
    """Characters"""

    csv_files: list[str] = flag([], "The sources.", aliases=["csv"], required=True)
    alphabet_format: bool = flag(False, "Print an alphabet.txt.", aliases=["alpha"])
    disable_unicode_variants: bool = flag(
        False, "Accept text that NFKC normalisation would change.", aliases=["unicode"]
    )


@command(CharacterFlags)
def main(flags: CharacterFlags) -> None:
    check_characters(
        flags.csv_files,
        as_alphabet=flags.alphabet_format,
        allow_variants=flags.disable_unicode_variants,
    )


if __name__ == "__main__":
    main()
