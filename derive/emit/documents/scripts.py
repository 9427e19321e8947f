"""Letters that TeX's own fonts lack: their scripts, and the installed fonts that have them."""

import shutil
import subprocess
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from derive.emit.documents.wide_text import is_wide

CJK = "CJK"
# The first of these that is installed is used: Noto, then those of Debian, macOS, Windows and TeX Live.
_FONTS = {
    CJK: (
        *("Noto Serif CJK SC", "Source Han Serif SC", "AR PL SungtiL GB", "Songti SC", "SimSun"),
        *("FandolSong-Regular.otf", "Noto Sans CJK SC", "WenQuanYi Micro Hei"),
    ),
    "Hangul": ("Noto Serif CJK KR", "NanumMyeongjo", "AppleMyungjo", "Malgun Gothic", "WenQuanYi Micro Hei"),
}
_WIDE_RANGING_FONTS = ("Noto Serif", "DejaVu Serif", "DejaVu Sans", "FreeSerif", "Times New Roman")
_PACKAGES = {CJK: "fonts-noto-cjk", "Hangul": "fonts-noto-cjk"}
_SHOWN = 8  # characters in a message


class Script(NamedTuple):
    name: str
    characters: str
    fonts: Sequence[str]  # the best first


def _script_name(character: str) -> str:
    first_word = unicodedata.name(character, "UNKNOWN").split()[0].capitalize()
    category = unicodedata.category(character)
    if is_wide(character) and first_word != "Hangul" and category != "So":  # emoji are wide too
        return CJK
    return first_word if category.startswith(("L", "M")) else "Symbols"


def scripts_in(latex: str) -> list[Script]:
    """Return the characters of a document that are not ASCII, by script."""
    found: dict[str, str] = {}
    for character in sorted({c for c in latex if not c.isascii()}):
        name = _script_name(character)
        found[name] = found.get(name, "") + character
    return [
        Script(name, characters, _FONTS.get(name, (f"Noto Serif {name}", *_WIDE_RANGING_FONTS)))
        for name, characters in found.items()
    ]


def missing_font(characters: str) -> OSError:
    """Return the error for characters of one script that no font has."""
    name = _script_name(characters[0])
    shown = ", ".join(f"{c} (U+{ord(c):04X})" for c in characters[:_SHOWN])
    package = _PACKAGES.get(name, "fonts-noto-core")
    return FileNotFoundError(
        f"no installed font has all the {name} characters of this derivation, such as {shown}. Install one "
        f"that does (on Debian: apt install {package}), or ask for another format, such as --format md"
    )


def _families_with(characters: str) -> list[str]:
    pattern = ":color=false:outline=true:charset=" + " ".join(f"{ord(c):x}" for c in characters)
    command = ["fc-list", "--format", "%{family[0]}\n", pattern]
    listed = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace").stdout
    return sorted(set(listed.splitlines()))


def with_installed_font(script: Script) -> Script:
    """Return a script with the fonts that have all its characters. Without fontconfig, TeX alone decides."""
    if not shutil.which("fc-list"):
        return script
    families = _families_with(script.characters)
    if families:
        return script._replace(fonts=[next((f for f in script.fonts if f in families), families[0])])
    of_tex_live = [font for font in script.fonts if font.endswith(".otf")]  # which fontconfig does not list
    if not of_tex_live:
        raise missing_font(script.characters)
    return script._replace(fonts=of_tex_live)
