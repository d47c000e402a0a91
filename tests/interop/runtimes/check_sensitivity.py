"""Measures how far each tensor's error moves the predictions, and scores the planner's constants.

To second order, errors d in the weights add the KL divergence sum(F * d²) / 2, where F is the
diagonal of the Fisher information: the mean squared gradient for tokens drawn from the model's own
predictions. A few backward passes thus measure every tensor at once. The tables of SmolLM2 are
where the constants in engine/planner/sensitivity.cpp come from.
"""

import struct
from dataclasses import dataclass

import numpy as np
import torch
from bench import GPT2, SMOLLM2, Table
from texts import calibration_text
from transformers import AutoModelForCausalLM, AutoTokenizer

SEQUENCES = 12
LENGTH = 256
SCORED_FROM = LENGTH // 4
HEAD = "lm_head"


@dataclass
class Layer:
    """The figures of one matrix under q4_0."""

    weights: int
    kl: float
    squared_error: float
    plain: float  # The relative squared error,
    weighted: float  # and the same by importance.


def fisher_and_importance(model, tokens):
    """Both by module name. The head is untied first, so that it is measured by itself."""
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().clone())
    for parameter in model.parameters():
        parameter.requires_grad_(parameter.ndim == 2)
    matrices = {
        name.removesuffix(".weight"): parameter
        for name, parameter in model.named_parameters()
        if parameter.ndim == 2
    }
    fisher = {name: torch.zeros_like(matrix) for name, matrix in matrices.items()}
    importance = {}
    for name in matrices:

        def note(_, inputs, name=name):
            if inputs[0].is_floating_point():
                squares = inputs[0].detach()[0].square().mean(0) / SEQUENCES
                importance[name] = importance.get(name, 0) + squares

        model.get_submodule(name).register_forward_pre_hook(note)

    for sequence in tokens[: SEQUENCES * LENGTH].reshape(SEQUENCES, 1, LENGTH):
        logs = model(sequence, use_cache=False).logits[0, SCORED_FROM:].log_softmax(-1)
        drawn = torch.multinomial(logs.detach().exp(), 1)
        logs.gather(1, drawn).sum().backward()
        for name, matrix in matrices.items():
            fisher[name].addcmul_(matrix.grad, matrix.grad, value=1 / (SEQUENCES * len(drawn)))
            matrix.grad = None
    return fisher, importance


def layer_of(module, fisher, importance):
    weights = module.weight.detach()
    if type(module).__name__ == "Conv1D":
        weights, fisher = weights.T, fisher.T
    blocks = weights.reshape(-1, 32)
    scales = blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8
    decoded = ((blocks / scales).round().clamp(-8, 7) * scales).nan_to_num()
    errors = (decoded - blocks).square().reshape(weights.shape)
    error, signal = errors.sum(0), weights.square().sum(0)
    return Layer(
        weights=weights.numel(),
        kl=(fisher * errors).sum().item() / 2,
        squared_error=error.sum().item(),
        plain=(error.sum() / signal.sum()).item(),
        weighted=((importance * error).sum() / (importance * signal).sum()).item(),
    )


def measure(bench, folder):
    """The layers by module name, and an importance matrix without the head, like llama.cpp's."""
    torch.set_num_threads(bench.threads)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    text = calibration_text(bench).read_text()
    tokens = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids[0]
    fisher, importance = fisher_and_importance(model, tokens)
    layers = {
        name: layer_of(model.get_submodule(name), fisher[name], importance.get(name, 1))
        for name in fisher
    }

    del importance[HEAD]
    imatrix = bench.scratch / "imatrix.dat"
    with imatrix.open("wb") as file:
        file.write(struct.pack("<i", len(importance)))
        for name, values in importance.items():
            key = f"{name}.weight".encode()
            file.write(struct.pack(f"<i{len(key)}s2i", len(key), key, 1, len(values)))
            file.write(values.numpy().tobytes())
    return layers, imatrix


def by_role(title, layers):
    """KL for each unit of relative squared error, times the number of layers."""
    roles = {}
    for name, layer in layers.items():
        if name.count(".") > 2:
            roles.setdefault(name.split(".", 3)[3], []).append(layer)
    columns = ["Role", "Plain, median", "Weighted, median", "First", "Last but one", "Last"]
    table = Table(f"Sensitivity by role in {title}", columns)
    for role, stack in roles.items():
        plain = np.array([layer.kl / layer.plain * len(stack) for layer in stack])
        weighted = np.array([layer.kl / layer.weighted * len(stack) for layer in stack])
        factors = (f"{factor:.2g} times" for factor in plain[[0, -2, -1]] / np.median(plain))
        table.add(
            role, f"{np.median(plain):.2g}", f"{np.median(weighted):.2g}", *factors, passed=None
        )
    return table


def planner_losses(bench, folder, *options):
    """The planner's loss for each tensor that it quantizes, with all of them at q4_0."""
    options = ["--target", "gguf", *options]
    bits = bench.cli("analyze", folder, "--scheme", "q4_0", *options)["total"]["bits_per_weight"]
    budget = ["--no-run", "--candidates", "q4_0", "--bits", bits + 1e-6]
    plan = bench.cli(
        "plan", folder, "-o", bench.scratch / "plan.json", "--force", *budget, *options
    )
    return {
        tensor["name"].removesuffix(".weight"): loss
        for tensor, loss in zip(plan["tensors"], plan["plan"]["losses"], strict=True)
        if tensor["scheme"] == "q4_0"
    }


def regret(kls, guesses, weights):
    """How many times the least KL one gets by spending bits as the guesses say.

    Each bit quarters an error, so the best plan evens out the loss for each weight. The true KL is
    then the mean of kl / guess, where right guesses would have given its geometric mean.
    """
    ratios = np.array(kls) / np.array(guesses)
    return np.average(ratios, weights=weights) / np.exp(np.average(np.log(ratios), weights=weights))


def run(bench):
    weightings = ["Same bits", "Squared error", "Relative error", "Planner", "With importance"]
    scores = Table("KL against that of the best weighting", ["Model", "Tensors", *weightings])
    for repository in (SMOLLM2, GPT2):
        folder, title = bench.model(repository), repository.split("/")[1]
        layers, imatrix = measure(bench, folder)
        yield by_role(title, layers)

        plain = planner_losses(bench, folder)
        calibrated = planner_losses(bench, folder, "--imatrix", imatrix)
        own = {name: layers.get(name) or layers[f"transformer.{name}"] for name in plain}
        embedding = max(own, key=lambda name: own[name].weights)
        own[embedding].kl += layers[HEAD].kl
        for scope, names in (
            ("all", list(own)),
            ("but the head", sorted(own.keys() - {embedding})),
        ):
            kls, weights = [own[name].kl for name in names], [own[name].weights for name in names]
            guesses = [
                weights,
                [own[name].squared_error for name in names],
                [own[name].plain for name in names],
                [plain[name] for name in names],
                [calibrated[name] for name in names],
            ]
            regrets = [regret(kls, guess, weights) for guess in guesses]
            passed = max(regrets[3:]) < min(regrets[:3]) if scope == "all" else None
            scores.add(title, scope, *(f"{value:.2f}" for value in regrets), passed=passed)
    yield scores
