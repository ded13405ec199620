"""Where each entity's row lives, and how host arrays get there."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from kgjax.engine.processes import refuse_forked_child
from kgjax.errors import UserError
from kgjax.messages import option

AXIS = "shard"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()
SPLIT_COLUMNS = PartitionSpec(None, AXIS)

_BLOCK_ALIGNMENT, _MOST_SWEEPS_AT_ONCE = 128, 4
# A CPU ranks fastest when a block's scores stay in its cache; an accelerator needs large products.
_CPU_BLOCK, _ACCELERATOR_BLOCK = 1024, 16384
# Training keeps up to five copies of a table. This share leaves room for them, twice over.
_SHARE_FOR_ONE_DEVICE = 0.1


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def is_accelerator(device: Any) -> bool:
    """Whether the device has a memory of its own, so that every exchange with the host costs."""
    return device.platform != "cpu"


def device_bytes(device: Any) -> float:
    """The memory that JAX may use on an accelerator. Infinite where the device does not say."""
    return (device.memory_stats() or {}).get("bytes_limit", math.inf)


def mesh_for_table(table_bytes: int, count: int | None = None) -> Mesh:
    """As `find_mesh`, but a table that fits easily on one accelerator leaves the others free."""
    mesh = find_mesh(count)
    first = mesh.local_devices[0]
    can_choose = count is None and jax.process_count() == 1 and is_accelerator(first)
    is_small = can_choose and table_bytes <= _SHARE_FOR_ONE_DEVICE * device_bytes(first)
    return find_mesh(1) if is_small else mesh


def find_mesh(count: int | None = None) -> Mesh:
    """A mesh over the first `count` devices, or over all that are visible."""
    refuse_forked_child()
    devices = jax.devices()
    if count is not None and not 1 <= count <= len(devices):
        raise UserError(
            f"{option('devices', count)}, but JAX sees {len(devices)} {devices[0].platform} "
            f"device(s). Ask for 1 to {len(devices)}, or leave it out."
        )
    hosts = jax.process_count()
    if count is not None and count % hosts:
        raise UserError(f"{option('devices', count)} must be a multiple of the {hosts} processes.")
    share = None if count is None else count // hosts
    chosen = [d for host in range(hosts) for d in jax.local_devices(host)[:share]]
    return Mesh(np.array(chosen), (AXIS,))


@dataclasses.dataclass(frozen=True)
class Layout:
    """Shard s holds entities s * rows to (s + 1) * rows, as whole blocks padded at the end."""

    mesh: Mesh
    entities: int
    largest_block: int | None = None  # by default, what suits the device

    @property
    def on_accelerator(self) -> bool:
        return is_accelerator(self.mesh.local_devices[0])

    @property
    def shards(self) -> int:
        return self.mesh.size

    @property
    def sweeps_at_once(self) -> int:
        """Sharded sweeps take turns: every device must join their collectives in the same order."""
        return _MOST_SWEEPS_AT_ONCE if self.shards == 1 else 1

    @functools.cached_property
    def blocks(self) -> int:
        """Blocks in one shard; ranking sweeps a block at a time."""
        usual = _ACCELERATOR_BLOCK if self.on_accelerator else _CPU_BLOCK
        return -(-self.entities // (self.shards * (self.largest_block or usual)))

    @functools.cached_property
    def block(self) -> int:
        return round_up(-(-self.entities // (self.shards * self.blocks)), _BLOCK_ALIGNMENT)

    @property
    def rows(self) -> int:
        return self.blocks * self.block

    @property
    def padded(self) -> int:
        return self.rows * self.shards

    def sharding(self, spec: PartitionSpec) -> NamedSharding:
        return NamedSharding(self.mesh, spec)

    def place(self, specs: Any, values: Any) -> Any:
        """Puts host arrays, equal in every process, on the devices. `specs` is a tree prefix."""
        refuse_forked_child()

        def put(spec: PartitionSpec, value: Any) -> Array:
            array = np.asarray(value)
            return jax.make_array_from_callback(array.shape, self.sharding(spec), array.__getitem__)

        return map_with_specs(put, specs, values)

    def template(self, specs: Any, shapes: Any) -> Any:
        """Describes arrays of these shapes, as they would be placed."""

        def describe(spec: PartitionSpec, like: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=self.sharding(spec))

        return map_with_specs(describe, specs, shapes)

    def table(self, row_shape: tuple[int, ...], fill: Callable[[int, int], np.ndarray]) -> Array:
        """A split table whose rows `start` to `stop` come from `fill`, a shard at a time."""
        shape, sharding = (self.padded, *row_shape), self.sharding(SPLIT)
        places: Any = sharding.addressable_devices_indices_map(shape)
        shards = [
            jax.device_put(fill(*index[0].indices(self.padded)[:2]), device)
            for device, index in places.items()
        ]
        return jax.make_array_from_single_device_arrays(shape, sharding, shards)


def map_with_specs(function: Callable[[PartitionSpec, Any], Any], specs: Any, values: Any) -> Any:
    """Calls `function(spec, leaf)` on each leaf of `values`, under the prefix tree `specs`."""
    return jax.tree.map(
        lambda spec, subtree: jax.tree.map(lambda leaf: function(spec, leaf), subtree),
        specs,
        values,
    )
