def test_one_line_turns_the_plugin_on(pytester):
    pytester.makeconftest('pytest_plugins = ["aieplug.pytest_plugin"]')
    pytester.makepyfile("def test_it(backend): assert backend == 'sim'")
    result = pytester.runpytest_subprocess("--backend=sim")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["aieplug backend: sim"])
    result = pytester.runpytest_subprocess("--backend=abacus")
    assert result.ret == 4
    result.stdout.fnmatch_lines(["*there is no backend 'abacus'*"])


def test_another_project_keeps_its_own_option(pytester):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--backend')")
    pytester.makepyfile("def test_it(pytestconfig): assert pytestconfig.option.backend == 'gpu'")
    pytester.runpytest_subprocess("--backend=gpu").assert_outcomes(passed=1)
