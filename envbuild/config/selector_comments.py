"""Comments such as `# [ppc64le]`, which conda-build obeys and a recipe does not."""

import re
from collections.abc import Iterator
from pathlib import Path

from envbuild.errors import Place
from envbuild.knowledge.platforms import known_arch
from envbuild.model.recipe import Recipe
from envbuild.util.text import CONFIG_LIMIT, read_text

# The brackets start the comment or end it.
SELECTOR = r"\s#(?:\s*|[^\[\]]*(?=\[[^\[\]]+\]\s*$))\[([^\[\]]+)\](?!\()"
_COMMENT = re.compile(rf"^\s*[^#\s].*{SELECTOR}")
_FACT = re.compile(r"(linux|osx|win)(32|64)?|unix|x86|py\d*k?|python|cuda\w*|\w+_(type|platform)")


def selector_warnings(recipe: Recipe) -> Iterator[str]:
    places = [
        *(dependency.place for dependency in recipe.dependencies),
        *(line.place for line in recipe.pip),
        *recipe.channel_places.values(),
    ]
    for file in dict.fromkeys(place.file for place in places):
        for number, line in enumerate(read_text(Path(file), CONFIG_LIMIT).split("\n"), 1):
            if (found := _COMMENT.match(line)) and _is_selector(found[1]):
                yield (
                    f"{Place(file, number)}: `# [{found[1]}]` is only a comment, so the line "
                    "applies to every variant; a dependency takes a condition with `when`, as in "
                    "{spec: NAME, when: {arch: ppc64le}}, and a pip line takes a marker"
                )


def _is_selector(text: str) -> bool:
    return any(known_arch(word) or _FACT.fullmatch(word) for word in re.findall(r"\w+", text))
