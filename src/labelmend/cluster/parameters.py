"""The parameters of each pipeline, and how they become the settings of a run.

A pipeline's signature, its first task, `submit` and `doctor` all use these classes.
"""

import os
import re
import uuid
from abc import abstractmethod
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from labelmend.core.errors import InputError
from labelmend.core.options import BaseOptions, Endpoint, option
from labelmend.core.settings import InputOutput, KiliSettings, PredictSettings, Settings
from labelmend.data.formats.registry import formats_for

DEFAULT_IMAGE = f"labelmend:{version('labelmend')}"
S3_SECRET_VARIABLES = {
    "accesskey": "AWS_ACCESS_KEY_ID",
    "secretkey": "AWS_SECRET_ACCESS_KEY",
    "ca.crt": "LABELMEND_CA",
}
"""The environment variable in which a pod gets each key of the S3 Secret."""
REQUIRED_S3_KEYS = ("accesskey", "secretkey")
KILI_SECRET = "labelmend-kili"
KILI_SECRET_KEY = "api-key"
MIN_MEMORY = "1Gi"
BYTES_PER_UNIT = {"M": 10**6, "G": 10**9, "T": 10**12, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
NAME_PATTERN = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
DOMAIN_PATTERN = r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?"
OUT_HELP = "Where results go. Default: a new folder under labelmend/ in the bucket of the images."


def _matching(pattern: str, example: str) -> AfterValidator:
    """Return a validator whose message shows an example in place of the pattern."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"must look like {example}")
        return value

    return AfterValidator(check)


def memory_in_bytes(memory: str) -> float:
    """Return the size of a quantity such as `8Gi`, or 0 if the text is not such a quantity."""
    match = re.fullmatch(rf"(\d+(?:\.\d+)?)({'|'.join(BYTES_PER_UNIT)})", memory, re.ASCII)
    return float(match[1]) * BYTES_PER_UNIT[match[2]] if match else 0


def _check_memory(memory: str) -> str:
    if memory_in_bytes(memory) < memory_in_bytes(MIN_MEMORY):
        raise ValueError(f"must look like 8Gi, and be at least {MIN_MEMORY}")
    return memory


def _same_as_option(settings: type[InputOutput], name: str) -> Any:
    """Return the field of a command's option, so that both have one default and one help text."""
    return settings.model_fields[name]


LabelKey = Annotated[
    str, _matching(rf"({DOMAIN_PATTERN}/)?{NAME_PATTERN}", "pool or example.com/pool")
]
LabelValue = Annotated[str, _matching(rf"({NAME_PATTERN})?", "gpu or a100-80gb")]
ImageName = Annotated[str, _matching(r"[\w][\w./:@-]*", "registry/labelmend:TAG")]
ResourceName = Annotated[str, _matching(rf"{DOMAIN_PATTERN}/{NAME_PATTERN}", "nvidia.com/gpu")]
SecretName = Annotated[str, _matching(DOMAIN_PATTERN, "labelmend-s3")]
GpuMemory = Annotated[str, AfterValidator(_check_memory)]


class Toleration(BaseOptions):
    """A pod's toleration of a taint.

    It is checked here because Kubernetes ignores a misspelt field, and the pod then waits for ever.
    """

    key: LabelKey = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: LabelValue = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    tolerationSeconds: int | None = None

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.operator == "Equal" and not self.key:
            raise ValueError("the operator Equal needs a key")
        if self.operator == "Exists" and self.value:
            raise ValueError("the operator Exists takes no value")
        if self.tolerationSeconds is not None and self.effect != "NoExecute":
            raise ValueError("tolerationSeconds needs the effect NoExecute")
        return self

    def tolerates(self, key: str, value: str, effect: str) -> bool:
        """Return whether it matches a taint. An empty key or effect matches any."""
        matches_value = self.operator == "Exists" or self.value == value
        return matches_value and self.key in ("", key) and self.effect in ("", effect)


class ClusterParameters(BaseOptions):
    """The parameters that depend on the cluster, and not on the dataset."""

    image: ImageName = option(DEFAULT_IMAGE, "The image of every task.")
    gpus: int = option(0, "GPUs for each task that embeds, trains or predicts.", ge=0, le=64)
    gpu_type: ResourceName = option(
        "nvidia.com/gpu", "The GPU resource. Choose the model of card with node_selector."
    )
    node_selector: dict[LabelKey, LabelValue] = option(
        {}, 'Nodes for the tasks that embed, train or predict, as {"pool": "gpu"}.'
    )
    tolerations: list[Toleration] = option(
        [], 'For the GPU nodes, as [{"key": "nvidia.com/gpu", "operator": "Exists"}].'
    )
    memory: GpuMemory = option("8Gi", "The memory limit of a task.")
    shards: int = option(2, "Tasks that share the backbone pass.", ge=1, le=500)
    endpoint: Endpoint = option("http://labelmend-minio:9000", "The URL of the S3 server.")
    secret: SecretName = option("labelmend-s3", "The Secret with the S3 accesskey and secretkey.")

    def require_usable_pod(self, *addresses: str) -> None:
        """Check in a run's first pod what the later pods, which are set up alike, will need.

        Raises:
            InputError: GPUs are asked for and the image cannot use them, or one of the addresses
                is in a bucket and the pod has no credentials.
        """
        if self.gpus and version("torch").endswith("+cpu"):
            raise InputError(f"gpus is {self.gpus}, but {self.image} has PyTorch for the CPU only")
        if not any(address.startswith("s3://") for address in addresses):
            return
        for key in REQUIRED_S3_KEYS:
            if not os.environ.get(S3_SECRET_VARIABLES[key]):
                raise InputError(
                    f"the run's namespace has no Secret {self.secret} with the key {key}"
                )


class RunParameters(ClusterParameters):
    """All parameters of one pipeline. Pods share no disk, so default addresses are in a bucket."""

    verb: ClassVar[str]

    @classmethod
    def names_in_order(cls) -> list[str]:
        """Return the names of the parameters, with the required first and the cluster's last."""
        fields, of_cluster = cls.model_fields, ClusterParameters.model_fields
        return sorted(fields, key=lambda name: (not fields[name].is_required(), name in of_cluster))

    @abstractmethod
    def settings(self) -> InputOutput:
        """Return the settings of a run. Each call makes up a new `out` unless one was given.

        Raises:
            InputError: An option or an address cannot be used.
        """


def _new_results_address(data: str, folder: str) -> str:
    """Return an address in the bucket of the images that no other run will write to."""
    if not data.startswith("s3://"):
        raise InputError(f"the images need an s3:// address unless out is set: {data}")
    bucket, _, prefix = data.removeprefix("s3://").strip("/").partition("/")
    if not prefix:
        raise InputError(f"the images fill the bucket {bucket}, so set out to another")
    run = f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"
    return f"s3://{bucket}/labelmend/{folder}/{prefix}/{run}"


class DatasetParameters(RunParameters):
    """The parameters that audit, mend and select share."""

    data: str = Field(description="The dataset, as s3://bucket/prefix.")
    out: str = option("", OUT_HELP)
    options: dict[str, Any] = option({}, 'Other options of the command, as {"tune_blocks": 2}.')
    cache: str = option(
        "", "Where features are kept. Default: labelmend/cache in the bucket of out."
    )
    kili_project: str = option("", "At the end, set priorities in this Kili project.")

    def _split_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the options of the verb, and those of the push to Kili without their `kili_`."""
        of_verb, of_kili = {}, {}
        for spelling, value in self.options.items():
            name = spelling.replace("-", "_")
            if name.startswith("kili_"):
                of_kili[name.removeprefix("kili_")] = value
            else:
                of_verb[name] = value
        return of_verb, of_kili

    def kili_settings(self, results: str) -> KiliSettings:
        """Return the settings with which the results at this address are pushed to Kili."""
        _, options = self._split_options()
        fixed = {"results": results, "project": self.kili_project, "endpoint": self.endpoint}
        return KiliSettings.parse(**options | fixed)

    def settings(self) -> Settings:
        options, kili_options = self._split_options()
        if self.kili_project or kili_options:
            self.kili_settings("")  # a mistake in them should stop the run now, not at its end
        out = self.out or _new_results_address(self.data, f"{self.verb}s")
        if not (self.cache or (out.startswith("s3://") and self.data.startswith("s3://"))):
            raise InputError("data and out need s3:// addresses unless cache is set")
        cache = self.cache or f"s3://{out.split('/')[2]}/labelmend/cache"
        from_parameters = self.model_dump(include=set(Settings.model_fields))
        from_parameters |= {"verb": self.verb, "out": out, "cache": cache}
        if misplaced := sorted(from_parameters.keys() & options.keys()):
            raise InputError(f"{misplaced[0]} does not belong in options")
        settings = Settings.parse(**from_parameters, **options)
        formats_for(settings.format, settings.task)  # it refuses a format that does not fit
        return settings


class AuditParameters(DatasetParameters):
    verb = "audit"

    fail_above: float = _same_as_option(Settings, "fail_above")
    folds: int = _same_as_option(Settings, "folds")


class MendParameters(AuditParameters):
    verb = "mend"


class SelectParameters(DatasetParameters):
    verb = "select"

    budget: int = Field(ge=0, description=Settings.model_fields["budget"].description)
    max_error: float = _same_as_option(Settings, "max_error")


class PredictParameters(RunParameters):
    verb = "predict"

    model: str = Field(description="The model/ that mend wrote, as s3://bucket/prefix.")
    images: str = Field(description="The images, as s3://bucket/prefix.")
    out: str = option("", OUT_HELP)
    min_confidence: float = _same_as_option(PredictSettings, "min_confidence")

    def settings(self) -> PredictSettings:
        options = self.model_dump(include={"model", "min_confidence", "shards", "endpoint"})
        out = self.out or _new_results_address(self.images, "predictions")
        return PredictSettings.parse(data=self.images, out=out, **options)


PARAMETERS_BY_VERB: dict[str, type[RunParameters]] = {
    schema.verb: schema
    for schema in (AuditParameters, MendParameters, SelectParameters, PredictParameters)
}
