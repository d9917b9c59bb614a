"""A variant of a recipe. Where an Open-CE recipe leaves Python or CUDA open, its channel decides.

Each lock records what the channel offered, so the same choice can be told again with no network.
A lock without that record was chosen by the release table.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from envbuild.knowledge import opence
from envbuild.knowledge.accelerators import CPU_ONLY, Accelerator
from envbuild.knowledge.gpus import CPU
from envbuild.model.externals import External, external_cuda
from envbuild.model.fit import incompatibility, is_disputed
from envbuild.model.recipe import Recipe
from envbuild.model.stack import Offered, Stack, VariantChoice, resolve, with_used_externals
from envbuild.model.target import Target
from envbuild.util.versions import agree


class Variant(NamedTuple):
    """A recipe for one target. With None, the solver, the wheels or Open-CE's channel choose.

    `offered` is what the channel has just answered. A target that `is_optional` was not asked for
    by name, and is dropped if the channel has nothing for it. One that `is_named_by_wheels` has an
    accelerator that its recipe does not state.
    """

    recipe: Recipe
    target: Target
    python: str | None
    accelerator: Accelerator | None
    offered: Offered | None = None
    is_optional: bool = False
    site_cuda: External | None = None
    is_named_by_wheels: bool = False

    @classmethod
    def of(
        cls, recipe: Recipe, target: Target, python: str | None, accelerator: Accelerator | None
    ) -> "Variant":
        """Return the variant, whose target keeps only the externals that the recipe uses."""
        used = with_used_externals(recipe, target, must_have=False)
        return cls(recipe, used, python, accelerator, site_cuda=external_cuda(target.externals))

    @property
    def cuda(self) -> str | None:
        """Its CUDA version, `CPU` for any other accelerator, or None if that is left open."""
        return self.accelerator.cuda if self.accelerator else None

    def having(self, python: str | None, cuda: str | None) -> "Variant":
        """Return it with a choice of Open-CE's. An accelerator that it has already stays."""
        chosen = self.accelerator if cuda == self.cuda else cuda and Accelerator.of_cuda(cuda)
        return self._replace(python=python, accelerator=chosen or None)

    @property
    def is_open(self) -> bool:
        """Whether the channel has a choice to make."""
        return bool(self.recipe.opence) and not (self.python and self.cuda)

    def stack(self, locked: Stack | None = None) -> Stack:
        """Return its stack. What is left open stays as in `locked`, or is the table's guess."""
        if locked:
            python, accelerator = locked.python, locked.accelerator
        else:
            python, cuda = next(iter(self.table_choices()), VariantChoice(None, CPU))
            accelerator = Accelerator.of_cuda(cuda)
        stack = resolve(
            self.recipe, self.target, self.python or python, self.accelerator or accelerator
        )
        if self.accelerator == CPU_ONLY and not locked:  # `--cuda none` was given.
            stack = replace(stack, follows_wheels=False)
        if not stack.opence:
            return stack
        stack = replace(stack, offered=self.offered or {})
        if locked and locked.opence == stack.opence:
            stack = _as_locked(stack, locked)
        return replace(stack, is_default=self._is_default(stack, locked))

    def choices(self, offered: Iterable[VariantChoice]) -> list[VariantChoice]:
        """Return what this variant could become, of the offers that fit its target, best first."""
        release, target = self.recipe.opence, self.target
        fitting = dict.fromkeys(
            VariantChoice(self.python or python, self.cuda or cuda)
            for python, cuda in offered
            if agree(self.python, python)
            and agree(self.cuda, cuda)
            and not incompatibility(release, Accelerator.of_cuda(cuda), target)
        )
        return sorted(fitting, key=lambda choice: target.gpus == () and choice.cuda != CPU)

    def table_choices(self) -> list[VariantChoice]:
        """Return the choices that the release table expects of the channel."""
        release = opence.find(self.recipe.opence or "")
        if release is None:
            return []
        cudas = [cuda for cuda in release.cuda_choices if not is_disputed(cuda, self.target)]
        return self.choices(
            VariantChoice(python, cuda)
            for cuda in ([self.cuda] if self.cuda else cudas)
            for python in ([self.python] if self.python else release.python)
        )

    def among(self, locked: Sequence[Stack]) -> list[Stack]:
        """Return those of the matching locks that the options left open stand for."""
        if self.recipe.follows_wheels and self.accelerator is None:
            return [stack for stack in locked if stack.cuda == CPU]
        if not self.is_open:
            return list(locked)
        chosen = [stack for stack in locked if self._would_choose(stack)]
        if not any(stack.offered for stack in chosen):
            return chosen
        release = str(self.recipe.opence)
        return [min(chosen, key=lambda s: opence.preference(release, s.python, s.cuda))]

    def _would_choose(self, locked: Stack) -> bool:
        if locked.offered and locked.opence == self.recipe.opence:
            choices = self.choices(locked.offered.get(self.target.arch, ()))
        elif not (choices := self.table_choices()):
            return True
        return choices[:1] == [(locked.python, locked.cuda)]

    def _is_default(self, stack: Stack, locked: Stack | None) -> bool:
        python, cuda = (next(iter(x or ()), None) for x in (self.recipe.python, self.recipe.cuda))
        if python and cuda:
            return stack.is_default
        if stack.offered:
            return self.having(python, cuda)._would_choose(stack)
        return locked.is_default if locked else stack.is_default


def _as_locked(stack: Stack, locked: Stack) -> Stack:
    """Keep what the channel decided when the lock was made."""
    offered = (stack.offered or locked.offered) if locked.offered else {}
    twin = locked.twin if locked.target.cpu == stack.target.cpu else ""
    is_from_table = locked.frameworks == _table_frameworks(stack)
    frameworks = locked.frameworks if is_from_table else stack.frameworks
    return replace(stack, offered=offered, twin=twin, frameworks=frameworks)


def _table_frameworks(stack: Stack) -> dict[str, str]:
    """Return the frameworks as envbuild's first release recorded them. Its locks stay fresh."""
    build = opence.build_of(stack.opence, stack.cuda)
    if build is None:
        return stack.frameworks
    return {
        name: stated or (build.frameworks[name] if stack.target.arch == "ppc64le" else "")
        for name, stated in stack.frameworks.items()
        if stated or name in build.frameworks
    }
