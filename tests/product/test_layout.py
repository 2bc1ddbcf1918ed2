from pathlib import Path

ROOT = Path(__file__).parents[2]
ACROSS_PACKAGES = {"benchmarks", "examples", "fuzz", "product"}


def folders(top, pattern):
    return {path.parent.relative_to(ROOT / top) for path in (ROOT / top).glob(pattern)}


def test_each_folder_of_tests_is_named_after_a_package():
    strays = folders("tests", "**/test_*.py") - folders("touba", "*/**/__init__.py")
    assert {it for it in strays if str(it) not in ACROSS_PACKAGES} == set()


def test_each_package_has_a_folder_of_tests():
    tested = {it.parts[0] for it in folders("tests", "*/**/test_*.py")}
    assert {it.name for it in folders("touba", "*/__init__.py")} - tested == set()
