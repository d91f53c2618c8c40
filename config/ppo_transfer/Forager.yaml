# Learns to forage from rays and a small vector. With trainer_type: ppo, this is a config for stock ML-Agents.
behaviors:
  Forager:
    trainer_type: ppo_transfer
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.002
      learning_rate_schedule: linear
      beta: 0.005
      epsilon: 0.2
      lambd: 0.85
      num_epoch: 4
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.93
        strength: 1.0
    max_steps: 160000
    time_horizon: 100
    summary_freq: 8000
