"""The shape of an agent's networks, as far as the config decides it."""

from dataclasses import dataclass
from enum import Enum
from typing import Any


class Part(Enum):
    """What can be loaded from a source or frozen, one by one."""

    NORMALIZER = "normaliser"
    ENCODER = "encoder"
    POLICY = "policy"
    VALUE = "critic"
    ACTION = "action encoder"
    DYNAMICS = "dynamics model"
    REWARD = "reward model"
    INVERSE = "inverse model"


MODEL_PARTS = (Part.ACTION, Part.DYNAMICS, Part.REWARD, Part.INVERSE)

# The X in a part's load_X and train_X.
KEY_OF = {
    Part.ENCODER: "encoder",
    Part.POLICY: "policy",
    Part.VALUE: "value",
    Part.ACTION: "action",
    Part.DYNAMICS: "model",
    Part.REWARD: "model",
    Part.INVERSE: "model",
}


@dataclass(frozen=True)
class Layout:
    """Plain values with no default left open, named after their YAML keys. Checkpoints store it."""

    trainer_type: str
    normalize: bool
    hidden_units: int
    num_layers: int
    vis_encode_type: str
    goal_conditioning_type: str
    memory_size: int
    feature_size: int | None
    encoder_layers: int
    policy_layers: int
    value_layers: int
    forward_layers: int
    inverse_layers: int
    action_layers: int
    action_feature_size: int
    separate_value_net: bool
    separate_policy_net: bool
    use_var_encoder: bool
    use_var_predict: bool
    predict_return: bool
    use_inverse_model: bool
    # Format 1 has none of these.
    unit_latent: bool = False
    model_input: str = "concat"

    @property
    def latent_size(self) -> int:
        return self.feature_size or self.hidden_units

    @property
    def bounded(self) -> bool:
        """Whether the latent ends in tanh."""
        return self.feature_size is not None and not (self.use_var_encoder or self.unit_latent)

    @property
    def model_units(self) -> int:
        """Beside stock's network the models stay narrow, so that any run can afford them."""
        return self.hidden_units if self.feature_size else min(self.hidden_units, 128)

    @property
    def parts(self) -> list[Part]:
        present = {
            Part.NORMALIZER: self.normalize,
            Part.ACTION: self.action_layers >= 0,
            Part.REWARD: self.predict_return,
            Part.INVERSE: self.use_inverse_model,
        }
        return [part for part in Part if present.get(part, True)]

    def reads_observations(self, part: Part) -> bool:
        own_net = {Part.POLICY: self.separate_policy_net, Part.VALUE: self.separate_value_net}
        return own_net.get(part, part in (Part.NORMALIZER, Part.ENCODER))

    def shape_of(self, part: Part) -> dict[str, Any]:
        """The settings that must agree for this part's weights to mean the same in another run."""
        latent = ["feature_size", "use_var_encoder", "unit_latent"]
        if self.feature_size is None:
            latent.append("hidden_units")
        body = ["normalize", "hidden_units", "vis_encode_type", "goal_conditioning_type"]
        action = ["action_layers", "action_feature_size"] if self.action_layers >= 0 else ["action_layers"]
        action.append("model_input")
        head = ["trainer_type", "memory_size", *(body if self.reads_observations(part) else latent)]
        policy_depth = "num_layers" if self.separate_policy_net else "policy_layers"
        keys, hidden_layers = {
            Part.NORMALIZER: (["normalize"], 0),
            Part.ENCODER: ([*body, *latent, "encoder_layers"], 0),
            Part.POLICY: ([*head, "separate_policy_net", policy_depth], self.policy_layers),
            Part.VALUE: ([*head, "separate_value_net", "value_layers"], self.value_layers),
            Part.ACTION: (action, self.action_layers),
            Part.DYNAMICS: ([*latent, *action, "forward_layers", "use_var_predict"], self.forward_layers),
            Part.REWARD: ([*latent, *action, "forward_layers", "predict_return"], self.forward_layers),
            Part.INVERSE: ([*latent, "inverse_layers", "use_inverse_model"], self.inverse_layers - 1),
        }[part]
        if hidden_layers > 0:
            keys = [*keys, "hidden_units"]
        return {key: getattr(self, key) for key in keys}
