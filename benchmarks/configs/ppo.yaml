# Only keys that stock knows, so that changing trainer_type to ppo makes this a stock config.
default_settings:
  trainer_type: ppo_transfer
  hyperparameters:
    batch_size: 256
    buffer_size: 2048
    learning_rate: 0.001
    beta: 0.001
    num_epoch: 6
  network_settings:
    normalize: true
    hidden_units: 64
    num_layers: 2
  reward_signals:
    extrinsic:
      gamma: 0.98
  max_steps: 60000
  time_horizon: 64
  summary_freq: 2000
