"""Each loss against an independent NumPy computation, on unequal sample sizes."""

import numpy as np
import pytest
import torch
from helpers import normal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from scipy.stats import moment

from cp_plugins import Context
from cp_plugins.alignments.adversarial import Adversarial
from cp_plugins.alignments.conditional import ConditionalMMD
from cp_plugins.alignments.mmd import MMD, exact_mmd, fourier_mmd
from cp_plugins.alignments.moments import CMD, CORAL
from cp_plugins.alignments.wasserstein import Wasserstein
from cp_plugins.kernels.runtime import reference

S, T = normal(23, 4), 1.5 * normal(14, 4, seed=1) + 0.5
LABELS = torch.arange(23) % 3 - 1  # class 2 has no source row
CONTEXT = Context(0.3, normal(23, 3), normal(14, 3, seed=2), LABELS)


def bandwidth(z):
    return cdist(z, z, "sqeuclidean").sum() / (len(z) * (len(z) - 1))


def gram(s, t, b=None):
    z = np.vstack([s, t])
    return sum(
        np.exp(-cdist(z, z, "sqeuclidean") / (2.0**j * (b or bandwidth(z)))) for j in range(-2, 3)
    )


def numpy_mmd(s, t, b=None):
    k, m = gram(s, t, b), len(s)
    return k[:m, :m].mean() + k[m:, m:].mean() - 2 * k[:m, m:].mean()


def weights_of(module):
    return [p.detach().numpy() for p in module.parameters()]


@pytest.mark.parametrize("sizes", [(23, 14), (1, 1), (500, 333)])
def test_mmd_and_its_blocked_gradient(sizes):
    s, t = normal(sizes[0], 5).requires_grad_(), (normal(sizes[1], 5, seed=1) + 1).requires_grad_()
    value = exact_mmd(s, t)
    assert value.item() == pytest.approx(numpy_mmd(s.detach(), t.detach()))
    with reference():
        expected = torch.autograd.grad(3 * exact_mmd(s, t), (s, t))
    torch.testing.assert_close(torch.autograd.grad(3 * value, (s, t)), expected)


def test_the_bandwidth_carries_no_gradient():
    s, direction, b = (
        S.clone().requires_grad_(),
        normal(23, 4, seed=3),
        bandwidth(np.vstack([S, T])),
    )
    slope = (torch.autograd.grad(exact_mmd(s, T), s)[0] * direction).sum()
    change = numpy_mmd(S + 1e-6 * direction, T, b) - numpy_mmd(S - 1e-6 * direction, T, b)
    assert slope.item() == pytest.approx(change / 2e-6, rel=1e-5)


def test_the_published_estimator_is_five_exact_draws_of_1000_rows():
    torch.manual_seed(0)
    value = MMD("published")(S, T)
    torch.manual_seed(0)
    rows = torch.randint(23, (5, 1000)), torch.randint(14, (5, 1000))
    assert value.item() == pytest.approx(
        np.mean([numpy_mmd(S[i], T[j]) for i, j in zip(*rows, strict=True)])
    )


def test_fourier_features_estimate_the_same_value_and_gradient():
    torch.manual_seed(0)
    s = S.clone().requires_grad_()
    estimate = fourier_mmd(s, T, 30000)
    assert estimate.item() == pytest.approx(numpy_mmd(S, T), rel=0.02)
    slopes = [torch.autograd.grad(value, s)[0] for value in (estimate, exact_mmd(s, T))]
    assert (slopes[0] - slopes[1]).norm() < 0.05 * slopes[1].norm()


def test_conditional_mmd():
    k, q, total = gram(S, T), softmax(CONTEXT.target_logits.numpy(), axis=1), 0
    for c in (0, 1):
        members = LABELS.numpy() == c
        w = np.concatenate([members / members.sum(), -q[:, c] / q[:, c].sum()])
        total += w @ k @ w / 2
    assert ConditionalMMD()(S, T, CONTEXT).item() == pytest.approx(total)


def test_coral():
    expected = ((np.cov(S.numpy().T) - np.cov(T.numpy().T)) ** 2).sum() / (4 * 4**2)
    assert CORAL()(S, T).item() == pytest.approx(expected)


def test_cmd():
    s, t, span = S.numpy(), T.numpy(), np.ptp(np.vstack([S, T]))
    expected = np.linalg.norm(s.mean(0) - t.mean(0)) / span
    expected += sum(np.linalg.norm(moment(s, k) - moment(t, k)) / span**k for k in range(2, 6))
    assert CMD()(S, T).item() == pytest.approx(expected)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(("schedule", "strength"), [("ramp", np.tanh(5 * 0.3)), ("capped", 0.05)])
def test_adversarial_value_and_reversed_gradient(pooled, schedule, strength):
    loss = Adversarial(4, schedule=schedule, pooled=pooled).double()
    w1, b1, w2, b2 = weights_of(loss)

    def expected(s):
        logits = [np.maximum(h.numpy() @ w1 + b1, 0) @ w2 + b2 for h in (s, T)]
        errors = [logsumexp(z, axis=1) - z[:, domain] for domain, z in enumerate(logits)]
        return np.concatenate(errors).mean() if pooled else errors[0].mean() + errors[1].mean()

    s, direction = S.clone().requires_grad_(), normal(23, 4, seed=3)
    value = loss(s, T, CONTEXT)
    assert value.item() == pytest.approx(expected(S))
    slope = (expected(S + 1e-7 * direction) - expected(S - 1e-7 * direction)) / 2e-7
    reversed_slope = (torch.autograd.grad(value, s)[0] * direction).sum().item()
    assert reversed_slope == pytest.approx(-strength * slope, rel=1e-4)


def test_wasserstein_distance_and_penalty():
    loss = Wasserstein(4, interpolate=False).double().eval()
    w1, b1, w2 = weights_of(loss)
    w2 = w2.T
    hidden = np.tanh(np.vstack([S, T]) @ w1 + b1)
    scores, slopes = hidden @ w2, ((1 - hidden**2) * w2.T) @ w1.T
    assert loss(S, T).item() == pytest.approx(abs(scores[:23].mean() - scores[23:].mean()))
    penalty = ((np.linalg.norm(slopes, axis=1) - 1) ** 2).mean()
    assert loss.gradient_penalty(S, T).item() == pytest.approx(penalty)


def test_the_critic_finds_the_length_of_a_translation():
    torch.manual_seed(0)
    s = normal(200, 2).float()
    value = Wasserstein(2, critic_steps=400, penalty=100.0)(s, s[:150] + torch.tensor([2.0, 0]))
    assert value.item() == pytest.approx(2, abs=0.2)
