# An agent finds one of two ways round a block. With trainer_type: ppo, this is a stock config.
behaviors:
  Routes:
    trainer_type: ppo_transfer
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.002
      beta: 0.005
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 32000
    time_horizon: 64
    summary_freq: 2000
