"""No file imports itself by way of others, even late or for types alone."""

import graphlib

import grimp


def test_there_is_no_import_cycle():
    graph = grimp.build_graph("evenveil", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
