import multiprocessing

import pytest


@pytest.fixture(params=sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def method(request):
    """Linux forks its workers. macOS, Windows and CUDA spawn them."""
    return request.param
