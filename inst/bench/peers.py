"""Times one workload for speed.R. Prints the seconds, the final loss and the peak megabytes.

Usage: python peers.py torch|jax|keras <work> <folder with x.bin and y.bin>

Each peer gets its best fair form: PyTorch its fused or foreach optimisers; JAX one compiled scan
for an epoch (one compiled step for convolutions), under vmap for many networks; Keras its JAX
backend, with many steps for each execution. Compile time is left out.

All start from arrays in single precision.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    shape: tuple[int, ...]
    batch: int
    epochs: int


WORKLOADS = {
    "large": Workload((784,), 128, 3),
    "small": Workload((10,), 32, 20),
    "many": Workload((10,), 32, 20),
    "conv": Workload((28, 28, 1), 64, 1),
    "softmax": Workload((784,), 100, 10),
}


def time_torch(name: str, x_rows: np.ndarray, y_rows: np.ndarray) -> tuple[float, float]:
    import torch
    from torch import nn

    torch.set_num_threads(1)
    work = WORKLOADS[name]
    x, y = torch.from_numpy(x_rows), torch.from_numpy(y_rows)
    if name == "large":
        layers = [nn.Linear(784, 256), nn.ReLU(), nn.Dropout(0.4)]
        layers += [nn.Linear(256, 128), nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, 10)]
    elif name == "softmax":
        layers = [nn.Linear(784, 10)]
    elif name == "small":
        layers = [nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1)]
    else:
        layers = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2)]
        layers += [nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
        layers += [nn.Flatten(), nn.Dropout(0.5), nn.Linear(1600, 10)]
        x = x.permute(0, 3, 1, 2)
    model = nn.Sequential(*layers)
    if name == "conv":
        model = model.to(memory_format=torch.channels_last)
    if name == "large":
        optimizer = torch.optim.RMSprop(model.parameters(), 0.001, 0.9, 1e-7, foreach=True)
    elif name == "softmax":
        optimizer = torch.optim.SGD(model.parameters(), 0.1, fused=True)
    else:
        optimizer = torch.optim.Adam(model.parameters(), 0.001, eps=1e-7, fused=True)
    criterion = nn.MSELoss() if name == "small" else nn.CrossEntropyLoss()
    y = y[:, None] if name == "small" else y.long()

    def run_epoch(count: int) -> float:
        total = torch.zeros(())
        for rows in torch.randperm(count).split(work.batch):
            optimizer.zero_grad()
            loss = criterion(model(x[rows]), y[rows])
            loss.backward()
            optimizer.step()
            total += loss.detach() * len(rows)
        return float(total) / count

    run_epoch(work.batch)  # the first step loads kernels
    start = time.perf_counter()
    losses = [run_epoch(len(x)) for _ in range(work.epochs)]
    return time.perf_counter() - start, losses[-1]


def time_jax(name: str, x_rows: np.ndarray, y_rows: np.ndarray) -> tuple[float, float]:
    import jax
    import jax.numpy as jnp

    work = WORKLOADS[name]
    networks, name = (32, "small") if name == "many" else (1, name)
    shapes = {
        "softmax": [(784, 10)],
        "large": [(784, 256), (256, 128), (128, 10)],
        "small": [(10, 32), (32, 32), (32, 1)],
        "conv": [(3, 3, 1, 32), (3, 3, 32, 64), (1600, 10)],
    }[name]
    draw = jax.nn.initializers.glorot_uniform()

    def new_state(seed: jax.Array) -> Any:
        keys = jax.random.split(jax.random.key(seed), len(shapes))
        weights = [(draw(key, shape), jnp.zeros(shape[-1])) for key, shape in zip(keys, shapes)]
        zeros = jax.tree.map(jnp.zeros_like, weights)
        return weights, zeros, zeros, jnp.zeros((), int)

    def dropout(h: jax.Array, rate: float, key: jax.Array) -> jax.Array:
        return h * jax.random.bernoulli(key, 1 - rate, h.shape) / (1 - rate)

    def loss_of(weights: Any, h: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        for (kernel, bias), rate, own in zip(weights[:-1], (0.4, 0.3), jax.random.split(key)):
            if name == "conv":
                axes = ("NHWC", "HWIO", "NHWC")
                h = jax.lax.conv_general_dilated(h, kernel, (1, 1), "VALID", None, None, axes)
                half = h.shape[1] // 2
                h = jax.nn.relu(h + bias)[:, : 2 * half, : 2 * half]
                h = h.reshape(len(h), half, 2, half, 2, -1).max((2, 4))
            else:
                h = jax.nn.relu(h @ kernel + bias)
                h = dropout(h, rate, own) if name == "large" else h
        if name == "conv":
            h = dropout(h.reshape(len(h), -1), 0.5, key)
        output = h @ weights[-1][0] + weights[-1][1]
        if name == "small":
            return jnp.mean((output[:, 0] - y) ** 2)
        return -jnp.mean(jax.nn.log_softmax(output)[jnp.arange(len(y)), y.astype(int)])

    def run_steps(state: Any, x: jax.Array, y: jax.Array, order: jax.Array) -> tuple[Any, Any]:
        def step(state: Any, rows: jax.Array) -> tuple[Any, jax.Array]:
            weights, mean, square, count = state
            own = jax.random.fold_in(jax.random.key(0), count)
            loss, slope = jax.value_and_grad(loss_of)(weights, x[rows], y[rows], own)
            count, each = count + 1, jax.tree.map
            if name == "large":
                square = each(lambda v, g: 0.9 * v + 0.1 * g * g, square, slope)
                move = each(lambda g, v: 0.001 * g / jnp.sqrt(v + 1e-7), slope, square)
            elif name == "softmax":
                move = each(lambda g: 0.1 * g, slope)
            else:
                mean = each(lambda m, g: 0.9 * m + 0.1 * g, mean, slope)
                square = each(lambda v, g: 0.999 * v + 0.001 * g * g, square, slope)
                rate = 0.001 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
                move = each(lambda m, v: rate * m / (jnp.sqrt(v) + 1e-7), mean, square)
            return (each(jnp.subtract, weights, move), mean, square, count), loss

        return step(state, order) if order.ndim == 1 else jax.lax.scan(step, state, order)

    x, y = jnp.asarray(x_rows), jnp.asarray(y_rows)
    # A scan needs equal batches, so the last few rows are left out.
    used = len(x) // work.batch * work.batch
    shape = (work.epochs, networks, -1, work.batch)
    draws = [np.random.permutation(len(x))[:used] for _ in range(work.epochs * networks)]
    orders = np.reshape(draws, shape).astype(np.int32)
    if networks == 1:
        run, state, orders = run_steps, new_state(0), orders[:, 0]
    else:
        run = jax.vmap(run_steps, (0, None, None, 0))
        state = jax.vmap(new_state)(jnp.arange(networks))
    # On a CPU, XLA's convolutions are many times slower inside a scan than outside one.
    epochs = [list(order) if name == "conv" else [order] for order in orders]
    compiled = jax.jit(run).lower(state, x, y, epochs[0][0]).compile()
    start = time.perf_counter()
    for calls in epochs:
        losses = []
        for order in calls:
            state, loss = compiled(state, x, y, order)
            losses.append(loss)
    final = float(np.mean(losses))
    return time.perf_counter() - start, final


def time_keras(name: str, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras
    from keras.layers import Dense, Dropout

    work = WORKLOADS[name]
    if name == "large":
        layers = [Dense(256, "relu"), Dropout(0.4), Dense(128, "relu"), Dropout(0.3)]
        layers, optimizer = layers + [Dense(10, "softmax")], "rmsprop"
    elif name == "small":
        layers, optimizer = [Dense(32, "relu"), Dense(32, "relu"), Dense(1)], "adam"
    else:
        layers, optimizer = [Dense(10, "softmax")], keras.optimizers.SGD(0.1)
    model = keras.Sequential([keras.Input(work.shape), *layers])
    loss = "mse" if name == "small" else "sparse_categorical_crossentropy"
    model.compile(optimizer, loss, steps_per_execution=25)
    # Compiles for a whole batch and for the last one.
    first = 25 * work.batch + len(x) % work.batch
    model.fit(x[:first], y[:first], work.batch, verbose=0)
    start = time.perf_counter()
    history = model.fit(x, y, work.batch, work.epochs, verbose=0).history
    return time.perf_counter() - start, history["loss"][-1]


def peak_megabytes() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def main(peer: str, name: str, folder: str) -> None:
    x = np.fromfile(Path(folder, "x.bin"), np.float32).reshape(-1, *WORKLOADS[name].shape)
    y = np.fromfile(Path(folder, "y.bin"), np.float32)
    timer = {"torch": time_torch, "jax": time_jax, "keras": time_keras}[peer]
    print(*timer(name, x, y), peak_megabytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
