# The 2020 branch's other direction: the encoder is kept and frozen, and the models and the policy start anew.
# 3DBallEarth.yaml launches it.
behaviors:
  3DBall:
    trainer_type: ppo_transfer
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.001
      learning_rate_schedule: linear
      beta: 0.001
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 6
      feature_size: 16
      encoder_layers: 2
      policy_layers: 0
      value_layers: 2
      separate_value_net: true
      forward_layers: 0
      action_layers: -1
      predict_return: true
      reuse_encoder: true
      use_transfer: true
      transfer_type: observation
      train_type: policy
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.98
        strength: 1.0
    max_steps: 60000
    time_horizon: 64
    summary_freq: 12000
environment_parameters:
  gravity: 105
