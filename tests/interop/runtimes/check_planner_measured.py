"""Plans by predicted KL beside those by the constants, on a model that neither is tuned on.

The model writes its calibration text, `plan` chooses on the built-in text, and the figures here are
of a third. Both planners search with the same importance.
"""

from bench import SMOLLM2, Table
from texts import evaluation_text

LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
BITS = (3.2, 4.0, 4.9)  # About those of its IQ3_XXS, Q3_K_M and Q4_K_M.
MOST_KL = 0.05
MEMORY = ["--gpu-memory", "8GiB"]  # So that seven fit on one card.


def kl_of(quality):
    return f"{quality['kl']:.4f} ± {quality['kl_error']:.4f}"


def run(bench):
    model = bench.model(SMOLLM2 if bench.quick else LARGE)
    calibration, imatrix = bench.scratch / "model.calibration", bench.scratch / "imatrix.gguf"
    tokens = 2048 if bench.quick else 65536
    bench.cli("calibrate", model, "-o", calibration, "--save-imatrix", imatrix, "--tokens", tokens)

    common = ["--target", "gguf", *MEMORY]
    measured = ["--calibration", calibration, "--rounding", "nearest"]
    scoring = ["--text", evaluation_text(bench), "--tokens", 1024 if bench.quick else 8192, *MEMORY]
    if bench.quick:
        common += ["--candidates", "q4_0,q5_0,q8_0"]
        measured += ["--tokens", 512]
    sizes = [5.2] if bench.quick else BITS

    def plan_and_score(own, options):
        recipe = own.scratch / f"{options[1]}{options[2]}.json"
        planned = own.cli("plan", model, "-o", recipe, *options, *common)
        plainly = ["--recipe", recipe, "--rounding", "nearest"]
        return planned, own.cli("evaluate", model, *plainly, *scoring)["quality"]

    plans = [["--max-kl", MOST_KL, *measured]]
    for bits in sizes:
        plans += [["--bits", bits, "--no-run", "--imatrix", imatrix], ["--bits", bits, *measured]]
    (smallest, held_out), *results = bench.in_parallel(plan_and_score, plans, 7)

    columns = ["Bits", "Bytes", "By the constants", "By predicted KL", "Lower by", "Chosen"]
    table = Table("Mean KL divergence of plans", columns)
    runs = Table("What `plan` ran", ["Budget", "Setting", "Tensors' bytes", "Loss", "Its own KL"])
    for bits, (_, before), (planned, after) in zip(sizes, results[::2], results[1::2], strict=True):
        table.add(
            bits,
            f"{planned['plan']['export_bytes']:,}",
            kl_of(before),
            kl_of(after),
            f"{1 - after['kl'] / before['kl']:.0%}",
            next(one["name"] for one in planned["plan"]["measured"] if one["chosen"]),
            passed=after["kl"] <= before["kl"] + before["kl_error"],
        )
    for planned in (*(planned for planned, _ in results[1::2]), smallest):
        plan = planned["plan"]
        budget = f"{plan['budget_bits']} bits" if plan["budget_bits"] else f"KL {plan['budget_kl']}"
        for one in plan["measured"]:
            cells = f"{one['bytes']:,}", f"{one['loss']:.4f}", f"{one['divergence']:.4f}"
            runs.add(budget, one["name"], *cells, passed=None)
    yield table
    yield runs

    table = Table(f"plan --max-kl {MOST_KL}", ["Bytes", "Runs", "Its own KL", "On other text"])
    table.add(
        f"{smallest['plan']['export_bytes']:,}",
        len(smallest["plan"]["measured"]),
        kl_of(smallest["quality"]),
        kl_of(held_out),
        passed=0.8 * MOST_KL <= smallest["quality"]["kl"] <= MOST_KL,
    )
    yield table
