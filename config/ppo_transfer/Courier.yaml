# Learns to fetch parcels from 41 raw values. With trainer_type: ppo, this is a config for stock ML-Agents.
behaviors:
  Courier:
    trainer_type: ppo_transfer
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.001
      learning_rate_schedule: linear
      beta: 0.005
      lambd: 0.85
      num_epoch: 3
    network_settings:
      normalize: false
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 100000
    time_horizon: 64
    summary_freq: 10000
