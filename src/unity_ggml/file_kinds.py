"""The kinds of file that we know by name and cannot read, so that none is taken for plain text."""

from __future__ import annotations

from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import PathLike
from unity_ggml.native_loader.languages import are_same_language


def _by_suffix(kinds: dict[str, str]) -> dict[str, str]:
    return {f".{suffix}": kind for kind, suffixes in kinds.items() for suffix in suffixes.split()}


_RECORDINGS = (
    "3gp aac ac3 aif aiff amr au avi caf flac m4a m4b m4v mka mkv mov mp2 mp3 mp4 mpeg mpg oga ogg"
    " ogv opus sph wav webm wma wmv"
)
_UNSUPPORTED_SUBTITLES = "dfxp itt lrc sami sbv scc smi stl sub ttml"
# Each is described with the way to get text out of it.
_NOT_TEXT = _by_suffix(
    {
        "a spreadsheet; save it as CSV": "numbers ods xls xlsb xlsm xlsx xltx",
        "a word processor's file; save it as text or HTML": "doc docm docx dotx odt pages rtf wpd",
        "a presentation; save its text in a .txt file": "odp pps ppsx ppt pptm pptx",
        "a laid-out document; save its text in a .txt file": "azw3 djvu epub idml mobi pdf xps",
        "compressed; unpack it first": "7z bz2 gz jar lz4 lzma rar tar tbz2 tgz txz xz zip zst",
        "a compiled catalog; give the source that it was made from": "gmo mo qm",
        "binary data; export its text as CSV or a .txt file": (
            "accdb arrow avro db feather h5 mdb msg npy npz orc pickle pkl sqlite sqlite3"
        ),
        "a picture, and not text": "avif bmp gif heic ico jpeg jpg png psd tif tiff webp",
        "a model, and not text": "ckpt ggml gguf onnx pth safetensors",
        "a recording, and not text; --audio takes recordings": _RECORDINGS,
    }
)
_STRUCTURED = _by_suffix(
    {
        "JSON": "arb geojson ipynb json json5 jsonc webmanifest xcstrings",
        "YAML": "yaml yml",
        "XLIFF": "mqxliff sdlxliff xlf xliff",
        "XML": (
            "atom dbk dita ditamap docbook fb2 fodt opf plist resw resx rss storyboard stringsdict"
            " svg tbx tei tmx ui wxl xaml xib xml xsd xsl xslt"
        ),
        "reStructuredText": "rest rst",
        "MDX": "mdx",
        "TeX": "bib cls latex ltx sty tex",
        "markup": (
            "adoc asciidoc eml markdoc mdoc mdown mediawiki mht mhtml mkd org pod qmd rmd sgm sgml"
            " shtml texi textile typ wiki"
        ),
        "a template": (
            "aspx astro cshtml ejs erb haml handlebars hbs j2 jinja jinja2 jsp liquid mustache njk"
            " pug razor svelte tmpl tpl twig vue"
        ),
        "a file of keys and values": "cfg conf desktop ftl ics ini properties rc strings toml vcf",
        "a kind of subtitles that is not supported": _UNSUPPORTED_SUBTITLES,
        "source code": (
            "bash bat c cc cjs clj cmake cmd cpp cs css cxx dart ex exs go gradle groovy h hpp hs"
            " java jl js jsx kt kts less lua m mjs mm php pl pm proto ps1 py pyi r rb rs sass scala"
            " scss sh sql swift ts tsx vb vbs zig zsh"
        ),
    }
)
# A corpus is often named after its language, as in `train.cs`.
LANGUAGE_SUFFIXES = (".cs", ".pl")


def suffix_of(path: PathLike) -> str:
    return Path(path).suffix.lower()


def is_recording(path: PathLike) -> bool:
    return suffix_of(path).removeprefix(".") in _RECORDINGS.split()


def is_binary(path: PathLike) -> bool:
    return suffix_of(path) in _NOT_TEXT


def is_structured(path: PathLike, src_lang: str | None = None) -> bool:
    """Returns whether a file is text with keys, code or markup that we cannot tell from prose."""
    suffix = suffix_of(path)
    if suffix in LANGUAGE_SUFFIXES and src_lang and are_same_language(suffix[1:], src_lang):
        return False
    return suffix in _STRUCTURED


def check_not_binary(path: PathLike) -> None:
    if is_binary(path):
        raise UnityError(f"{path}: a {suffix_of(path)} file is {_NOT_TEXT[suffix_of(path)]}")


def check_can_hold_text(output: PathLike) -> None:
    if is_binary(output):
        raise UnityError(
            f"{output}: the output is text, and not a {suffix_of(output)} file; choose another name"
        )


def check_can_hold_transcript(output: PathLike) -> None:
    if suffix_of(output).removeprefix(".") in ("ass", "ssa", *_UNSUPPORTED_SUBTITLES.split()):
        raise UnityError(
            f"{output}: a recording's subtitles cannot be {suffix_of(output)}; choose .srt or .vtt"
        )


def check_is_plain_text(path: PathLike, src_lang: str | None, *, plain_lines: bool) -> None:
    """Refuses a file that should not be translated line by line."""
    check_not_binary(path)
    if not plain_lines:
        check_not_structured(path, src_lang)


def check_not_structured(path: PathLike, src_lang: str | None = None) -> None:
    if is_structured(path, src_lang):
        raise UnityError(
            f"{path}: a {suffix_of(path)} file is {_STRUCTURED[suffix_of(path)]}, whose syntax"
            " would be taken for words; to read it as plain lines anyway, add --plain-lines"
        )
