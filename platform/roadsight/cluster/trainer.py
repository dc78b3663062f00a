"""Ray Train without the helpers that our loop has no use for.

Even an idle Ray process wakes 150 times a second, and each waking holds up all the threads of a training step.
"""

from dataclasses import dataclass
from typing import Any

from ray._private.worker import get_dashboard_url
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
from ray.train.v2.api.callback import RayTrainCallback
from ray.train.v2.torch.torch_trainer import TorchTrainer


class LeanTrainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[RayTrainCallback]:
        # The cleaner asks Ray's dashboard who is alive. With none to answer, all it does is delay the end by 12 s.
        unused = DatasetsCallback if get_dashboard_url() else (DatasetsCallback, PlacementGroupCleanerCallback)
        return [callback for callback in super()._create_default_callbacks() if not isinstance(callback, unused)]

    def _initialize_and_run_controller(self, **settings: Any) -> Any:
        policy = _Unreserved(settings.pop("scaling_policy").scaling_config)
        return super()._initialize_and_run_controller(scaling_policy=policy, **settings)


@dataclass
class NoProcessGroup(TorchConfig):
    """Lanes make their own. Ray's would hold all workers, and its rendezvous would listen on every interface."""

    shares_gpus: bool = False  # NCCL needs a node's workers to see each other's

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus if self.shares_gpus else Backend


class _SharedGpus(Backend):
    share_cuda_visible_devices = True


class _Unreserved(FixedScalingPolicy):
    """Reserves nothing with Ray Data's coordinator. The autoscaler sees the workers' placement group in any case."""

    def after_controller_start(self, train_run_context: object) -> None:
        pass

    def _maybe_send_resource_request(self) -> None:
        pass
