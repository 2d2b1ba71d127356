"""Lists a folder's files, which of them an export wrote, and whether they fit the contract."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from remodeler.backends.backend import WEIGHTS
from remodeler.backends.reader import format_of, own_contract
from remodeler.contracts.changes import changes_between
from remodeler.model.errors import RemodelerError
from remodeler.model.evidence import BUNDLED, Record
from remodeler.model.signature import Stage, SubnetSignature
from remodeler.model.spelling import quoted
from remodeler.pipeline.folder.records import (
    CONTRACT,
    EVIDENCE,
    contract_hash,
    name_in,
    read_records,
)
from remodeler.schema.hashes import file_hash
from remodeler.schema.signature_file import load_signatures


@dataclass(frozen=True)
class Contents:
    """`contracts` and `records` are None where that file is missing, or is not an export's."""

    folder: Path
    contracts: Mapping[str, SubnetSignature] | None
    records: Sequence[Record] | None

    @classmethod
    def read(cls, folder: Path) -> Contents:
        contracts, records = None, None
        with suppress(RemodelerError):
            signatures = load_signatures(folder / CONTRACT)
            if all(each.stage is Stage.FINAL for each in signatures):
                contracts = {each.name: each for each in signatures}
        with suppress(RemodelerError):
            records = read_records(folder / EVIDENCE)
        return cls(folder, contracts, records)

    def is_ours(self, name: str) -> bool:
        """Whether an export wrote this file, as it is now."""
        if name in (CONTRACT, EVIDENCE):
            return (self.contracts if name == CONTRACT else self.records) is not None
        artifact = name.removesuffix(WEIGHTS)
        for record in self.records or ():
            if name in record.hashes or artifact == record.file:
                return record.hashes.get(name) == file_hash(self.folder / name)
        return self._unrecorded_subnet(artifact) is not None

    def artifacts(self) -> Iterator[tuple[Path, str]]:
        """Each that an export left here, with its subnet."""
        listed = (self.folder / record.file for record in self.records or ())
        for path in sorted({*self.folder.iterdir(), *filter(Path.exists, listed)}):
            name = name_in(self.folder, path)
            recorded = [record.subnet for record in self.records or () if record.file == name]
            for subnet in recorded or filter(None, [self._unrecorded_subnet(name)]):
                yield path, subnet

    def record_of(self, path: Path, subnet: str) -> Record | None:
        name = name_in(self.folder, path)
        own = (r for r in self.records or () if (r.file, r.subnet) == (name, subnet))
        return next(own, None)

    def _unrecorded_subnet(self, name: str) -> str | None:
        """The first release wrote no records, and no contract into an NNEF archive."""
        path, format = self.folder / name, format_of(name)
        if self.contracts is None or format is None or not path.exists():
            return None
        subnet = name[: -len(format.suffix)]
        try:
            own = own_contract(path)
        except RemodelerError:
            return None
        is_old_archive = own is None and format.suffix == ".nnef.tgz" and subnet in self.contracts
        return subnet if is_old_archive or (own and own.name == subnet) else None

    def mismatch(
        self, path: Path, subnet: str, contracts: Mapping[str, SubnetSignature]
    ) -> str | None:
        """How an artifact differs from its subnet among `contracts`."""
        if subnet not in contracts:
            return f"there is no subnet {quoted(subnet)} in it"
        # Only a format that cannot spell a name has another for it.
        due = contracts[subnet], _without_artifact_names(contracts[subnet])
        record = self.record_of(path, subnet)
        recorded = record.contract_sha256 if record else None
        if recorded in {contract_hash(each) for each in due}:
            return None
        try:
            own = own_contract(path, subnet)
        except RemodelerError:  # `verify` tells what keeps it from being read
            own = None
        if own is None and recorded:
            return "it was exported to another contract"
        own = own or (self.contracts or {}).get(subnet, due[0])
        changes = changes_between([own], [due[own == _without_artifact_names(own)]])
        return changes[0].message if changes else None


def in_a_bundle(folder: Path) -> bool:
    """Whether it is the folder of a bundle's artifacts, whose evidence lies one above."""
    if folder.name != BUNDLED or (folder / CONTRACT).exists():
        return False
    records = Contents.read(folder.parent).records or ()
    return any(record.file.startswith(f"{BUNDLED}/") for record in records)


def _without_artifact_names(contract: SubnetSignature) -> SubnetSignature:
    sides = {
        side: tuple(each.model_copy(update={"artifact_name": None}) for each in tensors)
        for side, tensors in (("inputs", contract.inputs), ("outputs", contract.outputs))
    }
    return contract.model_copy(update=sides)
