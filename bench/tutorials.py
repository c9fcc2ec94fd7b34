"""Programs after the tutorials of six JAX libraries, through `snug.jit` with a tenth of XLA's temporaries.

Needs: pip install blackjax ott-jax dynamiqs jax-md gpjax e3nn-jax. Where a tenth does not fit, a program runs at the
smallest budget that snug finds. Prints a Markdown table, and exits with 1 if any values differ.
"""

import re
import sys
from typing import Any

import jax
import jax.numpy as jnp
from comparison import Case, Measured, compare, normal, time_calls

import snug

jax.config.update("jax_enable_x64", True)
# The programs iterate, so each step's rounding is amplified by the next.
TOLERANCE = 1e-6


def logistic_posterior(x: jax.Array, y: jax.Array) -> Any:
    return lambda w: jax.nn.log_sigmoid(y * (x @ w)).sum() - w @ w / 2


def blackjax_nuts() -> Case:
    """Several chains, each adapted and then sampled."""
    import blackjax

    def sample(x: jax.Array, y: jax.Array, keys: jax.Array) -> Any:
        def chain(key: jax.Array) -> Any:
            density = logistic_posterior(x, y)
            (state, settings), _ = blackjax.window_adaptation(blackjax.nuts, density).run(key, jnp.zeros(8), 6)
            return blackjax.nuts(density, **settings).step(key, state)[0].position

        return jax.vmap(chain)(keys)

    return sample, (normal(4000, 8), jnp.sign(normal(4000)), jax.random.split(jax.random.key(0), 64))


def blackjax_svgd() -> Case:
    import blackjax
    import optax

    def move(x: jax.Array, y: jax.Array, particles: jax.Array) -> Any:
        kernel = blackjax.vi.svgd.rbf_kernel
        svgd = blackjax.svgd(jax.grad(logistic_posterior(x, y)), optax.adam(0.1), kernel, lambda state: state)
        state = svgd.init(particles, {"length_scale": 4.0})
        return jax.lax.fori_loop(0, 3, lambda _, state: svgd.step(state), state).particles

    return move, (normal(4000, 8), jnp.sign(normal(4000)), normal(1500, 8))


def ott_sinkhorn() -> Case:
    from ott.geometry import pointcloud
    from ott.solvers import linear

    def solve(x: jax.Array, y: jax.Array) -> Any:
        out = linear.solve(pointcloud.PointCloud(x, y, epsilon=0.5))
        return out.reg_ot_cost, out.f, out.apply(jnp.ones(len(x)))

    return solve, (normal(3000, 3), normal(2500, 3) + 1)


def ott_gradient_flow() -> Case:
    from ott.geometry import pointcloud
    from ott.tools import sinkhorn_divergence

    def divergence(x: jax.Array, y: jax.Array) -> Any:
        return sinkhorn_divergence.sinkhorn_divergence(pointcloud.PointCloud, x, y, epsilon=0.5)[0]

    return jax.value_and_grad(divergence), (normal(2000, 2), normal(1500, 2) + 1)


def dynamiqs_population(omega: jax.Array, kappa: jax.Array) -> Any:
    import dynamiqs as dq

    dq.set_precision("double")
    a, times = dq.destroy(32), jnp.linspace(0, 1, 11)
    result = dq.mesolve(omega * a.dag() @ a, [jnp.sqrt(kappa) * a], dq.coherent(32, 1.0), times, progress_meter=False)
    return dq.expect(dq.number(32), result.states[-1]).real


def dynamiqs_gradient() -> Case:
    return jax.value_and_grad(dynamiqs_population, (0, 1)), (jnp.array(1.0), jnp.array(0.1))


def dynamiqs_sweep() -> Case:
    return jax.vmap(dynamiqs_population), (jnp.linspace(1, 2, 100), jnp.linspace(0.1, 1, 100))


def lattice(side: int) -> jax.Array:
    points = jnp.stack(jnp.meshgrid(*[1.2 * jnp.arange(side)] * 3), axis=-1).reshape(-1, 3)
    return points + 0.03 * normal(side**3, 3) + 0.5


def jax_md_thermostat() -> Case:
    from jax_md import energy, simulate, space

    displacement, shift = space.periodic(1.2 * 12)
    start, step = simulate.nvt_nose_hoover(energy.lennard_jones_pair(displacement), shift, 1e-3, 1.0)

    def run(positions: jax.Array) -> Any:
        return jax.lax.fori_loop(0, 5, lambda _, state: step(state), start(jax.random.key(0), positions)).position

    return run, (lattice(12),)


def jax_md_neighbours() -> Case:
    from jax_md import energy, simulate, space

    displacement, shift = space.periodic(1.2 * 20)
    lists, potential = energy.lennard_jones_neighbor_list(displacement, 1.2 * 20)
    start, step = simulate.nve(potential, shift, 1e-3)

    def run(positions: jax.Array, neighbours: Any) -> Any:
        def advance(_: int, carry: Any) -> Any:
            updated = carry[1].update(carry[0].position)
            return step(carry[0], neighbor=updated), updated

        state = start(jax.random.key(0), positions, 1.0, neighbor=neighbours)
        return jax.lax.fori_loop(0, 5, advance, (state, neighbours))[0].position

    return run, (lattice(20), lists.allocate(lattice(20)))


def gpjax_posterior(lengthscale: jax.Array, count: int) -> Any:
    import gpjax as gpx

    prior = gpx.gps.Prior(mean_function=gpx.mean_functions.Zero(), kernel=gpx.kernels.RBF(lengthscale=lengthscale))
    return prior * gpx.likelihoods.Gaussian()


def gpjax_regression() -> Case:
    import gpjax as gpx

    def evidence(lengthscale: jax.Array, x: jax.Array) -> Any:
        data = gpx.Dataset(X=x, y=jnp.sin(x[:, :1]))
        return gpx.objectives.conjugate_mll(gpjax_posterior(lengthscale, len(x)), data)

    return jax.value_and_grad(evidence), (jnp.ones(4), normal(1500, 4))


def gpjax_sparse() -> Case:
    import gpjax as gpx

    def bound(lengthscale: jax.Array, x: jax.Array) -> Any:
        family = gpx.variational_families.CollapsedVariationalGaussian(gpjax_posterior(lengthscale, len(x)), x[:100])
        return gpx.objectives.collapsed_elbo(family, gpx.Dataset(X=x, y=jnp.sin(x[:, :1])))

    return jax.value_and_grad(bound), (jnp.ones(4), normal(40000, 4))


def e3nn_convolution() -> Case:
    """The forces from one layer of messages."""
    import e3nn_jax as e3nn

    def total(positions: jax.Array, features: jax.Array, senders: jax.Array, receivers: jax.Array) -> Any:
        nodes, places = e3nn.IrrepsArray("8x0e + 8x1o", features), e3nn.IrrepsArray("1o", positions)
        directions = e3nn.spherical_harmonics([1, 2], places[receivers] - places[senders], True)
        messages = e3nn.tensor_product(nodes[senders], directions)
        return jnp.tanh(e3nn.scatter_sum(messages, dst=receivers, output_size=len(positions)).array).sum()

    senders = jnp.repeat(jnp.arange(1000), 30)
    receivers = (senders + jax.random.randint(jax.random.key(0), senders.shape, 1, 1000)) % 1000
    return jax.grad(total), (normal(1000, 3), normal(1000, 32), senders, receivers)


CASES = {
    case.__name__: case
    for case in (
        *(blackjax_nuts, blackjax_svgd, ott_sinkhorn, ott_gradient_flow, dynamiqs_gradient, dynamiqs_sweep),
        *(jax_md_thermostat, jax_md_neighbours, gpjax_regression, gpjax_sparse, e3nn_convolution),
    )
}


def within(function: Any, arguments: tuple[Any, ...], limit: int) -> tuple[Any, int]:
    """The function under that budget or else the smallest, and its temporaries."""
    try:
        compiled = snug.jit(function, temp_limit=limit).lower(*arguments).compile()
    except snug.DoesNotFit as refusal:
        smallest = re.findall(r'temp_limit="?(\w+)', str(refusal))[-1]
        compiled = snug.jit(function, temp_limit=smallest).lower(*arguments).compile()
    return compiled, compiled.memory_analysis().temp_size_in_bytes


def measure(function: Any, arguments: tuple[Any, ...]) -> tuple[Measured, Measured]:
    by_xla: Any = jax.jit(function).lower(*arguments).compile()
    theirs = by_xla.memory_analysis().temp_size_in_bytes
    by_snug, ours = within(function, arguments, theirs // 10)
    return (*time_calls(by_xla, arguments), theirs), (*time_calls(by_snug, arguments), ours)


if __name__ == "__main__":
    sys.exit(compare(__doc__, CASES, measure, TOLERANCE))
