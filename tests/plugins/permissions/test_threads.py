from concurrent.futures import ThreadPoolExecutor

from hookhost_plugins.permissions.syntax import syntax_tree


def test_hosts_in_several_threads_can_parse_long_commands_at_once():
    command = b'echo "' + b"a" * 90_000 + b'"'
    with ThreadPoolExecutor(4) as threads:
        assert [root.text for root in threads.map(syntax_tree, [command] * 20)] == [command] * 20
