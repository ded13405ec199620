"""HyperRS's default network in PyTorch, one user at a time, as MAML is usually written."""

from typing import Any

import jax
import numpy as np
import torch
from torch.nn import functional

from kgjax.rec.meta.episodes import INNER_OTHERS, Episodes


def loop_over_users(params: Any, items: np.ndarray, episodes: Episodes, users: int) -> float:
    """The mean loss of the first users, with its second-order gradient."""
    weights = jax.tree.map(lambda array: torch.tensor(array, requires_grad=True), params)
    vectors, total = torch.tensor(items, requires_grad=True), 0.0
    for user in range(users):
        support = episodes.support[user][episodes.real[user]]
        others = episodes.others[:INNER_OTHERS]
        others = others[~np.isin(others, support)]
        scores = vectors @ _adapted(weights, vectors[support], vectors[others])
        rest = scores.index_fill(0, torch.tensor(support).long(), -1e9)
        loss = _softmax_loss(scores[episodes.query[user][episodes.asked[user]]], rest)
        loss.backward()
        total += loss.item()
    return total / users


def _softmax_loss(positives: Any, negatives: Any) -> Any:
    return functional.softplus(negatives.logsumexp(0) - positives).sum() / max(len(positives), 1)


def _adapted(weights: Any, support: Any, others: Any) -> Any:
    count, dim = support.shape
    attended = (support @ weights["attention"] / dim**0.5).softmax(0) @ support
    context = torch.cat([attended * count**0.5, torch.tensor([np.log1p(count)]).float()])

    def dense(name: str, *inputs: Any) -> Any:
        return torch.cat(inputs) @ weights[name]["kernel"] + weights[name]["bias"]

    def recommender(interests: Any) -> Any:
        mixed = functional.gelu(dense("basis", interests, context), approximate="tanh")
        return dense("hypernetwork", interests, mixed)

    interests = support.mean(0) * count**0.5
    user = recommender(interests)
    loss = _softmax_loss(support @ user, others @ user)
    [gradient] = torch.autograd.grad(loss, interests, create_graph=True)
    return recommender(interests - weights["log_rate"].exp() * gradient)
