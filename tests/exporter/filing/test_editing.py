import pytest
import yaml

from exporter.authoring.editing import with_setting

LAYOUTS = [
    "name: a",
    "---\nname: a  # why\n...\n",
    "{name: a, effective: 2027-01-01}  # why",
    "    name: a\n    rate_level:\n        x: 1  # why\n\n    steps: {p: 1}\n",
    "name: a\ndescription: >\n  Two\n  lines.\n\n# why\nsteps:\n  p: 1\n",
    "steps:\n  p: 1  # why\nname: a\n",
    "name: a\nversion:\nrate_level:\neffective:\n  new_business: 2027-01-01  # why\n",
    "name: &n a\nversion: *n  # why\nrate_level: {}\n",
    "name: '😀'\nversion: &v '1'  # why\nrate_level: {x: \"1\", }\n",
    "name: a\nignores:\n- x\n- y  # why\nrounding: 3\ninputs: {}\n",
    "name: a\rversion: '1'  # why\r",
    "sets: {p: &p 2}\nrounding: {places: *p}\nignores:\n- x\n- *p  # why\n",
    "rounding:\n  whole:\n    - x  # why\n  places: 1\n",
    "rounding:\n  whole:\n  - x  # why\n",
    "rounding:\n  whole: [x,  # why\n    y]\n",
]


@pytest.mark.parametrize("text", LAYOUTS)
def test_a_setting_is_made_in_any_layout_and_nothing_else_changes(text):
    expected, revised = yaml.load(text, yaml.BaseLoader), text
    settings = {
        "version": "2027.10",
        "effective": {"new_business": "2027-07-01", "renewal": "2027-08-01"},
        "rate_level": {"x": "1.5", "t.c": "0.9"},
        "rounding": {"places": "2", "base": {"age < 25": "a: #b, 'c'"}, "whole": ["x", "y"]},
    }
    for name, value in settings.items():
        revised = with_setting(revised, (name,), value)
    assert yaml.load(revised, yaml.BaseLoader) == expected | settings
    assert revised.count("# why") == text.count("# why")
    assert "\r" not in text or "\n" not in revised
