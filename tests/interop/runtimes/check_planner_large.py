"""The planner's check on a model whose rows suit the K-quants. Nothing is tuned on it."""

from check_planner import table_of


def run(bench):
    yield table_of(bench, ["HuggingFaceTB/SmolLM2-1.7B-Instruct"], least_gain=0)
