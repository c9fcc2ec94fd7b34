"""Runs programs from real libraries, and published models with their weights, through `snug.jit` and `jax.jit`.

Needs: pip install optax equinox numpyro flax "transformers<5" scikit-image. The weights come from Hugging Face.
Prints a Markdown table, and exits with 1 if any values differ.
"""

import sys
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import optax
from comparison import Case, Measured, compare, normal, time_calls
from numpyro.infer import NUTS, SVI, Trace_ELBO, autoguide

import snug

# Of the largest expected magnitude in each result, as for any f32 module.
TOLERANCE = 1e-4
TEXT = "The capital of France is Paris. The capital of Italy is Rome. The capital of Germany is"


def optimise(optimiser: Any, steps: int) -> Case:
    """Fits a two-layer network, and returns each step's loss and the last predictions."""

    def fit(weights: Any, x: jax.Array, y: jax.Array) -> Any:
        def predict(weights: Any) -> Any:
            return jnp.tanh(x @ weights["first"] + weights["bias"]) @ weights["second"]

        def loss(weights: Any) -> Any:
            return optax.huber_loss(predict(weights), y).mean()

        def step(carry: Any, _: None) -> Any:
            weights, state = carry
            value, grad = jax.value_and_grad(loss)(weights)
            updates, state = optimiser.update(grad, state, weights, value=value, grad=grad, value_fn=loss)
            return (optax.apply_updates(weights, updates), state), value

        (weights, _), losses = jax.lax.scan(step, (weights, optimiser.init(weights)), length=steps)
        return losses, predict(weights)

    weights = {"first": normal(128, 256) / 16, "bias": jnp.zeros(256), "second": normal(256, 10) / 16}
    return fit, (weights, normal(1024, 128), normal(1024, 10))


def optax_adamw() -> Case:
    rate = optax.warmup_cosine_decay_schedule(1e-4, 1e-3, 5, 20)
    return optimise(optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate)), 20)


def optax_adafactor() -> Case:
    return optimise(optax.adafactor(1e-2), 20)


def optax_lbfgs() -> Case:
    return optimise(optax.lbfgs(), 5)


def gradient_of(model: Any, loss: Callable[..., Any], *data: Any) -> Case:
    arrays, rest = eqx.partition(model, eqx.is_array)
    return jax.value_and_grad(lambda arrays, *data: loss(eqx.combine(arrays, rest), *data)), (arrays, *data)


def equinox_convnet() -> Case:
    keys = jax.random.split(jax.random.key(0), 4)
    model = eqx.nn.Sequential(
        [
            eqx.nn.Conv2d(3, 32, 3, padding=1, key=keys[0]),
            eqx.nn.GroupNorm(4, 32),
            eqx.nn.Lambda(jax.nn.gelu),
            eqx.nn.MaxPool2d(2, 2),
            eqx.nn.ConvTranspose2d(32, 16, 3, stride=2, key=keys[1]),
            eqx.nn.AdaptiveAvgPool2d(4),
            eqx.nn.Lambda(jnp.ravel),
            eqx.nn.MLP(256, 10, 64, 1, jax.nn.silu, key=keys[2]),
        ]
    )

    def loss(model: Any, images: jax.Array, labels: jax.Array) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(jax.vmap(model)(images), labels).mean()

    return gradient_of(model, loss, normal(32, 3, 32, 32), jnp.arange(32) % 10)


def equinox_attention_gru() -> Case:
    keys = jax.random.split(jax.random.key(0), 3)
    model = (
        eqx.nn.Embedding(1000, 64, key=keys[0]),
        eqx.nn.RotaryPositionalEmbedding(64),
        eqx.nn.MultiheadAttention(4, 64, dropout_p=0.1, key=keys[1]),
        eqx.nn.GRUCell(64, 64, key=keys[2]),
    )

    def loss(model: Any, tokens: jax.Array, key: jax.Array) -> Any:
        embed, rotate, attend, cell = model

        def encode(sequence: jax.Array) -> Any:
            x = rotate(jax.vmap(embed)(sequence))
            x = x + attend(x, x, x, mask=jnp.tri(len(x), dtype=bool), key=key)
            return jax.lax.scan(lambda state, row: (cell(row, state),) * 2, jnp.zeros(64), x)[1]

        return jnp.mean(jax.vmap(encode)(tokens) ** 2)

    return gradient_of(model, loss, jax.random.randint(keys[0], (8, 512), 0, 1000), keys[1])


def regression(x: jax.Array, y: jax.Array) -> None:
    scale = numpyro.sample("scale", dist.HalfCauchy(1.0))
    weights = numpyro.sample("weights", dist.StudentT(4.0, 0.0, scale).expand([x.shape[1]]).to_event())
    numpyro.sample("y", dist.Bernoulli(logits=x @ weights), obs=y)


def observations() -> tuple[jax.Array, jax.Array]:
    x = normal(4096, 16)
    return x, (x @ normal(16) + normal(4096) * 4 > 0).astype(jnp.int32)


def numpyro_nuts() -> Case:
    """Only a few transitions, since a chain amplifies any difference in rounding."""
    data, kernel = observations(), NUTS(regression, step_size=0.01, adapt_step_size=False, max_tree_depth=5)

    def sample(state: Any, *data: jax.Array) -> Any:
        def step(state: Any, _: None) -> Any:
            state = kernel.sample(state, data, {})
            return state, (state.z, state.num_steps)

        return jax.lax.scan(step, state, length=3)[1]

    return sample, (kernel.init(jax.random.PRNGKey(0), 0, model_args=data), *data)


def numpyro_svi() -> Case:
    data = observations()
    svi = SVI(regression, autoguide.AutoMultivariateNormal(regression), optax.adam(1e-2), Trace_ELBO(16))

    def fit(state: Any, *data: jax.Array) -> Any:
        return jax.lax.scan(lambda state, _: svi.update(state, *data), state, length=50)[1]

    return fit, (svi.init(jax.random.PRNGKey(0), *data), *data)


def download(model: str) -> str:
    from huggingface_hub import snapshot_download

    return str(snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


def distilgpt2() -> tuple[Any, jax.Array]:
    from transformers import AutoTokenizer, FlaxGPT2LMHeadModel

    folder = download("distilbert/distilgpt2")
    tokens = AutoTokenizer.from_pretrained(folder)(TEXT).input_ids
    return FlaxGPT2LMHeadModel.from_pretrained(folder), jnp.array([tokens])


def distilgpt2_generate() -> Case:
    """The weights are closed over."""
    model, tokens = distilgpt2()
    return lambda tokens: model.generate(tokens, max_new_tokens=16, pad_token_id=0).sequences, (tokens,)


def distilgpt2_gradient() -> Case:
    model, tokens = distilgpt2()

    def loss(weights: Any, tokens: jax.Array) -> Any:
        logits = model(tokens[:, :-1], params=weights).logits
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    return jax.value_and_grad(loss), (model.params, jnp.resize(tokens, (2, 257)))


def resnet50() -> Case:
    from skimage import data
    from transformers import FlaxResNetForImageClassification

    model = FlaxResNetForImageClassification.from_pretrained(download("microsoft/resnet-50"))

    def classify(weights: Any, photo: jax.Array) -> Any:
        pixels = (jax.image.resize(photo / 255, (224, 224, 3), "bicubic") - 0.45) / 0.225
        logits = model(pixels.transpose(2, 0, 1)[None], params=weights).logits[0]
        return logits, jax.lax.top_k(logits, 5)[1]

    return classify, (model.params, jnp.asarray(data.chelsea()))


CASES = {
    case.__name__: case
    for case in (
        *(optax_adamw, optax_adafactor, optax_lbfgs, equinox_convnet, equinox_attention_gru),
        *(numpyro_nuts, numpyro_svi, distilgpt2_generate, distilgpt2_gradient, resnet50),
    )
}


def measure(function: Any, arguments: tuple[Any, ...]) -> tuple[Measured, Measured]:
    theirs, ours = time_calls(jax.jit(function), arguments), time_calls(snug.jit(function), arguments)
    report = snug.report(function, *arguments)
    return (*theirs, report.xla_temp_bytes), (*ours, report.temp_bytes)


if __name__ == "__main__":
    sys.exit(compare(__doc__, CASES, measure, TOLERANCE))
