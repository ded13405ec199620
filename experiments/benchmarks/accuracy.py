"""Test figures and whole-command time of `kgjax train`. Flags after `--` go to that command."""

from collections.abc import Iterator

from absl import app, flags

from experiments.benchmarks.common import Row, graph_path, print_table, train

_GRAPHS = flags.DEFINE_list("graphs", "fb15k-237,wn18rr,codex-s,kinships,umls", "Names or paths.")
_MODELS = flags.DEFINE_list("models", "complex", "The models to train on each.")


def _rows(more_flags: list[str]) -> Iterator[Row]:
    for graph in _GRAPHS.value:
        for model in _MODELS.value:
            found = train(graph_path(graph), f"--model={model}", *more_flags)
            yield {
                "graph": graph,
                "model": model,
                "width": found["settings"]["dim"],
                "epochs": found["fit"]["history"][-1]["epoch"],
                "stopped by": found["fit"]["stopped_by"],
                "valid MRR": found["valid"]["mrr"],
                "test MRR": found["test"]["mrr"],
                "Hits@1": found["test"]["hits@1"],
                "Hits@10": found["test"]["hits@10"],
                "seconds": found["wall"],
            }


if __name__ == "__main__":
    app.run(lambda arguments: print_table(_rows(arguments[1:])))
