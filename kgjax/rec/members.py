"""From fitted arrays to a function that scores the catalogue, for any model."""

from kgjax.rec import blend
from kgjax.rec.linear.registry import LINEAR
from kgjax.rec.log import Arrays, Log, Scoring
from kgjax.rec.meta import serving
from kgjax.rec.meta.registry import method_for
from kgjax.rec.record import RecRecord
from kgjax.rec.settings import RecSettings


def bind_member(name: str, arrays: Arrays, log: Log, settings: RecSettings) -> Scoring:
    if name in LINEAR:
        return LINEAR[name].bind(arrays, log)
    return serving.bind(method_for(settings, log.catalogue), arrays, log)


def bind_run(record: RecRecord, arrays: Arrays, log: Log) -> Scoring:
    """`arrays` holds those of each member that has any."""
    members = {
        name: bind_member(name, arrays.get(name, {}), log, record.settings)
        for name in record.members
    }
    return (
        blend.bind(record.blend, members, log) if record.blend else members[record.settings.model]
    )
