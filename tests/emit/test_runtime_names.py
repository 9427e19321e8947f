"""A name's module is found without parsing the whole runtime."""

from derive.emit.code.runtime_source import installed_runtime


def test_each_public_name_is_found_in_the_module_that_defines_it():
    runtime = installed_runtime()
    homes = {
        name: home
        for home, module in runtime.modules.items()
        for name in module.definitions
        if not name.startswith("_")
    }
    assert len(homes) > 100
    assert {name: runtime.home(name) for name in homes} == homes
