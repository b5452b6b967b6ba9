import runpy
from pathlib import Path


def test_the_coverage_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[4] / "docs" / "write_coverage.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), (
        "run python docs/write_coverage.py"
    )
