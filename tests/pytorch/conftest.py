"""Everything here depends on PyTorch's version."""


def pytest_itemcollected(item):
    item.add_marker("newest")
