from itertools import islice

import fuzz
import pytest


@pytest.mark.parametrize("parser", fuzz.PARSERS)
def test_spoiled_input_gives_a_result_or_a_clear_error(tmp_path, parser):
    assert [fault for _, fault in islice(fuzz.faults_of(parser, tmp_path, seed=0), 60) if fault] == []
