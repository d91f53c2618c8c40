# Only keys that stock knows, so that changing trainer_type to sac makes this a stock config.
default_settings:
  trainer_type: sac_transfer
  hyperparameters:
    batch_size: 128
    buffer_size: 200000
    buffer_init_steps: 1000
    learning_rate: 0.002
    learning_rate_schedule: linear
    tau: 0.05
    steps_per_update: 10
    init_entcoef: 0.05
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
