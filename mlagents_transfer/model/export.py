"""An actor as an ONNX model for Unity."""

import inspect
import io
import warnings
from types import SimpleNamespace
from typing import Any

from mlagents.torch_utils import default_device, torch
from mlagents.trainers.settings import SerializationSettings
from mlagents.trainers.torch_entities.model_serialization import ModelSerializer, exporting_to_onnx
from mlagents_envs.base_env import BehaviorSpec

from mlagents_transfer.model.actor import LatentActor


def export_model(actor: LatentActor, spec: BehaviorSpec) -> bytes:
    # From torch 2.9 the default exporter needs onnxscript, and cannot write Unity's opset.
    options: dict[str, Any] = (
        {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    )
    file: Any = io.BytesIO()
    with default_device(), exporting_to_onnx(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's notes to model authors
        names = ModelSerializer(SimpleNamespace(behavior_spec=spec, export_memory_size=actor.memory_size))
        torch.onnx.export(
            actor,
            names.dummy_input,
            file,
            opset_version=SerializationSettings.onnx_opset,
            input_names=names.input_names,
            output_names=names.output_names,
            dynamic_axes=names.dynamic_axes,
            **options,
        )
    return file.getvalue()
