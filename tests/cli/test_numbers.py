"""Every numeric option of every command refuses absurd values by name, before any work."""

import argparse

import pytest

from engine.cli import COMMANDS, make_parser

ABSURD = ("nan", "inf", "1e40", "99999999999999999999", "9" * 5000)
# How a number is written in the options that take more than a number.
FORMS = ("{}", "0:{}", "0-{}")


def arguments_of(command):
    (commands,) = (action for action in make_parser(command)._actions if isinstance(action.choices, dict))
    return commands.choices[command]


def converted(parser, action, text):
    try:
        return parser._get_value(action, text)
    except argparse.ArgumentError:
        return None


def is_numeric(value):
    return isinstance(value, int | float | range) or (isinstance(value, tuple) and any(map(is_numeric, value)))


def numeric_options(parser):
    for action in parser._actions:
        for form in FORMS:
            if action.option_strings and is_numeric(converted(parser, action, form.format(1))):
                yield action, form


@pytest.mark.parametrize("command", COMMANDS)
def test_absurd_numbers_are_refused_by_the_options_name(command, capsys):
    parser = arguments_of(command)
    options = list(numeric_options(parser))
    assert options
    for action, form in options:
        option, count = action.option_strings[-1], action.nargs if isinstance(action.nargs, int) else 1
        tiny = ["1e-300"] * ("pixel" in option)
        for text in (*ABSURD, *tiny):
            with pytest.raises(SystemExit) as stop:
                parser.parse_args([option, *[form.format(text)] * count])
            assert stop.value.code == 2 and f"{option}: must" in capsys.readouterr().err, (option, text)


@pytest.mark.parametrize("command", COMMANDS)
def test_defaults_are_within_their_own_bounds(command):
    parser = arguments_of(command)
    for action, _ in numeric_options(parser):
        if isinstance(action.default, int | float):
            assert converted(parser, action, str(action.default)) == action.default
