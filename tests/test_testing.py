pytest_plugins = ["pytester"]


def test_the_fixture_lets_users_assert_about_their_own_agent(pytester):
    pytester.makeconftest('pytest_plugins = ["whowrote.testing"]')
    pytester.makepyfile("""
        import whowrote
        from whowrote.testing import assert_clean

        def test_healthy(whowrote_ledger):
            with whowrote.turn() as turn:
                whowrote.watch({})["k"] = 1
            whowrote_ledger.require_complete(turn.id)
            assert_clean(whowrote_ledger)

        def test_forgets_a_job(whowrote_ledger):
            with whowrote.turn() as turn:
                turn.handoff()
            assert_clean(whowrote_ledger)
    """)
    result = pytester.runpytest_subprocess("--disable-plugin-autoload")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*ticket * is outstanding*"])
