"""Building what sandboxes start from. Needs `templates`."""

from collections.abc import Callable, Iterable
from typing import Self

from wit_world.imports import templates

from ._host import MAX_U32, host_call, text, texts

__all__ = ["Recipe", "delete", "names"]


class Recipe:
    """A base, and steps that start in `/home/user`. Each method returns the recipe."""

    def __init__(self) -> None:
        self._calls: list[tuple[Callable[..., None], tuple[object, ...]]] = []

    def _add(self, setter: Callable[..., None], *arguments: object) -> Self:
        self._calls.append((setter, arguments))
        return self

    def template(self, name: str) -> Self:
        """Starts from a template that sandboxes may use. Default: the policy's first."""
        return self._add(templates.Recipe.set_template, text(name))

    def image(self, reference: str) -> Self:
        """Starts from an image in `templates.images`."""
        return self._add(templates.Recipe.set_image, text(reference))

    def dockerfile(self, content: str) -> Self:
        """Replaces the base, the steps and the start script by those of a Dockerfile."""
        return self._add(templates.Recipe.import_dockerfile, text(content))

    def login(self, secret: str) -> Self:
        """Logs in to the image's registry with a secret, which needs that secret's `registry`."""
        return self._add(templates.Recipe.set_login, text(secret))

    def context(self, folder: str) -> Self:
        """The granted host folder that copies read. Its `.dockerignore` holds."""
        return self._add(templates.Recipe.set_context, text(folder))

    def copy(self, source: str, destination: str) -> Self:
        """Copies a path or a pattern of the context. Of a folder, what it holds is copied."""
        return self._add(templates.Recipe.add_copy, text(source), text(destination))

    def run(self, script: str) -> Self:
        """Runs a script."""
        return self._add(templates.Recipe.add_run, text(script))

    def env(self, name: str, value: str) -> Self:
        """Sets a variable. `$NAME` in its value is that variable's value."""
        return self._add(templates.Recipe.add_env, text(name), text(value))

    def user(self, name: str) -> Self:
        """Changes who runs later steps. They start as `user`."""
        return self._add(templates.Recipe.add_user, text(name))

    def workdir(self, path: str) -> Self:
        """Changes where later steps run, and creates that folder."""
        return self._add(templates.Recipe.add_workdir, text(path))

    def install(self, manager: str, packages: Iterable[str]) -> Self:
        """Installs packages for all users, with `apt`, `pip`, `npm` or `bun`."""
        return self._add(templates.Recipe.add_install, text(manager), texts(packages))

    def start(self, script: str) -> Self:
        """A script that runs in the background of each sandbox."""
        return self._add(templates.Recipe.set_start, text(script))

    def ready(self, script: str) -> Self:
        """A script that must succeed before a sandbox counts as started."""
        return self._add(templates.Recipe.set_ready, text(script))

    def skip_cache(self) -> Self:
        """Has every step run, though it may be cached."""
        return self._add(templates.Recipe.skip_cache)

    @host_call
    def build(
        self,
        name: str | None = None,
        *,
        kept: bool = False,
        on_log: Callable[[str], object] | None = None,
    ) -> str:
        """Builds it, and returns its name. One that is `kept` outlives the instance."""
        with templates.Recipe() as recipe:
            for setter, arguments in self._calls:
                setter(recipe, *arguments)
            if name is not None:
                recipe.set_name(text(name))
            recipe.set_kept(bool(kept))
            build = templates.start_build(recipe)
        with build:
            while (progress := build.read(MAX_U32)).built is None:
                if on_log:
                    on_log(progress.log)
            return progress.built


@host_call
def names() -> list[str]:
    """Those of the instance's templates and of those that its scope keeps, in order."""
    return templates.list_templates()


@host_call
def delete(name: str) -> None:
    """Deletes one. While a sandbox uses it, some providers refuse, as `template.in-use`."""
    templates.delete_template(text(name))
