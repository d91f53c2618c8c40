# A team learns that one must die so that another escapes. With trainer_type: poca, this is a stock config.
behaviors:
  Dungeon:
    trainer_type: poca_transfer
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.002
      learning_rate_schedule: linear
      beta: 0.005
      epsilon: 0.2
      lambd: 0.85
      num_epoch: 3
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
        strength: 1.0
    max_steps: 48000
    time_horizon: 64
    summary_freq: 4000
