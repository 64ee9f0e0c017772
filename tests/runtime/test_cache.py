"""The compiled cache follows what a loop reaches, and nothing else."""

import compileall
import importlib
import os
import pkgutil
import platform
import shutil

import numba
import numpy as np
import pytest

import fastkde
from fastkde._runtime import cache, cache_files
from fastkde._runtime.fingerprint import Fingerprint
from tests.runtime.conftest import HEADER
from tests.runtime.test_process_safety import (
    COUNT_COMPILATIONS,
    add_probe,
    run,
)


def digest(module):
    return Fingerprint(module.loop).digest


def was_loaded(dispatcher):
    return bool(dispatcher.stats.cache_hits)


# Each is the source of a `part` that a loop calls. It changes with the number put in for NUMBER.
DEPENDENCIES = {
    "literal": "part = helper(lambda: NUMBER)",
    "constant": "A = NUMBER\npart = helper(lambda: A)",
    "array": "A = np.r_[np.zeros(5000), NUMBER, np.zeros(5000)]\npart = helper(lambda: A[5000])",
    "default": "A = NUMBER\npart = helper(lambda a=A: a)",
    "closure": "part = (lambda a: helper(lambda: a))(NUMBER)",
    "inner function": "A = NUMBER\npart = helper(lambda: (lambda: A)())",
    "option": "part = helper(lambda: 0, boundscheck=NUMBER == 1)",
    "tuple of helpers": "A = (helper(lambda: NUMBER),)\npart = helper(lambda: A[0]())",
    "named tuple": "A = typing.NamedTuple('A', [('aNUMBER', int)])\npart = helper(lambda: A(0))",
    "record": """
        @dataclasses.dataclass(frozen=True)
        class Record:
            value: object
        A = {"a": Record(helper(lambda: NUMBER))}
        part = intrinsic(lambda typing: A["a"].value)
    """,
    "partial": "A = functools.partial(max, NUMBER)\npart = intrinsic(lambda typing: A())",
    "overload": "def part(): pass\noverload(part)(lambda: lambda: NUMBER)",
    "recursion": "@helper\ndef part(): return part() + NUMBER",
    "generated source": "names = {}\nexec('def f(): return NUMBER', names)\npart = names['f']",
    "many globals": (
        "a299 = NUMBER\npart = helper(lambda: " + "+".join(f"a{i}" for i in range(300)) + ")"
    ),
}


@pytest.mark.parametrize("kind", DEPENDENCIES)
@pytest.mark.parametrize("call", ["part()", "package.inner.part()"])
def test_a_change_to_anything_reached_changes_the_fingerprint(load, kind, call):
    def with_number(number):
        inner = load(DEPENDENCIES[kind].replace("NUMBER", str(number)), "fastkde.probes.inner")
        package = load("", "fastkde.probes", inner=inner)
        return digest(load(f"loop = compiled(lambda: {call})", package=package, part=inner.part))

    assert None is not with_number(1) == with_number(1) != with_number(2)


def test_comments_docstrings_and_drivers_do_not_count(load):
    source = """
        {comment}
        def size(): return {number}  # named as an attribute that the loop reads

        @compiled
        def loop(values):
            "{comment}"
            return values.size
    """
    first, second = (source.format(comment="#" * n + "\\n", number=n) for n in (1, 2))
    assert digest(load(first)) == digest(load("\n\n" + second))


def test_the_code_behind_vector_operators_counts(load, monkeypatch):
    from fastkde._runtime import simd

    module = load("loop = compiled(lambda x: -splat(x, 4))", splat=simd.splat)
    before = digest(module)
    monkeypatch.setattr(simd, "call_llvm", None)  # which `splat` itself does not use
    assert digest(module) != before


def test_every_loop_of_the_package_has_a_fingerprint_that_any_process_agrees_on():
    script = """
        from tests.runtime.test_cache import package_digests
        print(package_digests())
    """
    digests = package_digests()
    assert len(digests) > 50
    assert [name for name, value in digests.items() if value is None] == []
    # An image is often built on another processor than it runs on, where BLAS rounds otherwise.
    blas = {"OPENBLAS_CORETYPE": "Nehalem"} if platform.machine() == "x86_64" else {}
    assert run(script, PYTHONHASHSEED="1", **blas) == str(digests)


def package_dispatchers():
    dispatchers = {}
    for found in pkgutil.walk_packages(fastkde.__path__, "fastkde."):
        if found.name.startswith("fastkde._"):
            for name, value in vars(importlib.import_module(found.name)).items():
                if numba.extending.is_jitted(dispatcher := getattr(value, "dispatcher", value)):
                    dispatchers[f"{found.name}.{name}"] = dispatcher
    return dispatchers


def package_digests():
    return {name: Fingerprint(each).digest for name, each in package_dispatchers().items()}


def test_a_users_function_is_never_stored(load, folder):
    module = load("loop = compiled(lambda: kernel())", kernel=numba.njit(lambda: 3))
    assert module.loop() == 3
    assert not list(folder.iterdir())


def test_the_order_of_an_arguments_fields_counts(load, folder):
    for fields, expected in [("a b", 1), ("b a", 2)]:
        module = load(f"""
            import collections
            Pair = collections.namedtuple("Pair", "{fields}")
            loop = compiled(lambda pair: pair.a)
        """)
        assert Fingerprint(numba.typeof(module.Pair(1, 2))).digest
        assert (
            module.loop.compile((numba.typeof(module.Pair(1, 2)),))(module.Pair(1, 2)) == expected
        )


def test_code_compiled_before_a_global_changed_is_not_stored_as_the_new_code(load, folder):
    source = """
        A = {}
        part = helper(lambda: A)
        first = compiled(lambda: part())
        loop = compiled(lambda: part() + 10)
    """
    module = load(source.format(1))
    module.first()
    module.A = 2
    assert module.loop() == 11  # Numba keeps the old helper
    assert load(source.format(2)).loop() == 12


def test_another_abi_gets_its_own_file(load, folder, monkeypatch):
    def hits():
        loop = load("loop = compiled(lambda: 1)").loop
        assert loop() == 1
        return was_loaded(loop)

    assert [hits(), hits()] == [False, True]
    monkeypatch.setattr(cache, "EXTENSION_SUFFIXES", [".cpython-399t-x86_64-linux-gnu.so"])
    assert [hits(), hits()] == [False, True]


def test_the_files_unused_for_longest_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache_files, "_MOST_BYTES", 3500)
    for name in "abc":
        cache_files.write(name, bytes(1000))
    (folder / "killed.tmp").write_bytes(bytes(1000))
    (folder / "module.pyc").write_bytes(bytes(9000))
    for age, name in enumerate(["module.pyc", "killed.tmp", "a.nbc", "b.nbc", "c.nbc"]):
        os.utime(folder / name, (age, age))
    assert cache_files.read("a") == bytes(1000)
    cache_files.write("d", np.ones(125).tobytes())
    assert {path.name for path in folder.iterdir()} == {"a.nbc", "c.nbc", "d.nbc", "module.pyc"}


def test_an_edit_after_import_is_not_taken_for_the_loaded_code(install):
    script = add_probe(install, 1)
    edit = """
        import pathlib
        (path,) = pathlib.Path().rglob("probe_helper.py")
        path.write_text(path.read_text().replace("return 1", "return 22"))
    """
    assert run(script, edit, "job()", root=install) == "1"
    assert run(script, "job()", root=install) == "22"


def test_functions_from_one_factory_stay_apart_across_processes(install):
    (install / "fastkde" / "probe.py").write_text(
        f"{HEADER}\ndef make(number):\n    part = helper(lambda: number)\n"
        "    return compiled(lambda: part())\n"
    )
    script = "from fastkde.probe import make\ndef job(): print(*(make(n)() for n in {}), end=' ')"
    for number in (1, 2):
        assert run(script.format([number]), "job()", root=install) == str(number)
    assert run(script.format([1, 2]), COUNT_COMPILATIONS, root=install) == "1 2 cached"


@pytest.mark.parametrize("form", ["moved", "zipped", "bytecode", "frozen"])
def test_any_form_of_install_keeps_its_cache(install, form):
    script, home, place = add_probe(install, 7), install / "home", install / "first"
    place.mkdir()
    package = (install / "fastkde").rename(place / "fastkde")
    if form in ("bytecode", "frozen"):
        compileall.compile_dir(package / "_runtime", legacy=True, quiet=1, ddir="nowhere")
        for source in (package / "_runtime").glob("*.py"):
            source.unlink()
    if form == "zipped":
        shutil.make_archive(place / "library", "zip", place, "fastkde")
        shutil.rmtree(package)

    def call(place):
        path = place / "library.zip" if form == "zipped" else place
        prelude = f"import sys; sys.path.insert(0, {str(path)!r}); sys.frozen = {form == 'frozen'}"
        variables = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        return run(prelude, script, COUNT_COMPILATIONS, root=install, **variables)

    assert call(place) == "7 compiled"
    assert bool(list(place.rglob("*.nbc"))) == (form in ("moved", "bytecode"))
    assert call(place.rename(install / "second")) == "7 cached"
