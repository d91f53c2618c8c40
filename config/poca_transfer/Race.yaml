# Two teams race for a prize, by self-play. With trainer_type: poca, this is a stock config.
behaviors:
  Race:
    trainer_type: poca_transfer
    hyperparameters:
      batch_size: 512
      buffer_size: 4096
      learning_rate: 0.001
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
    max_steps: 120000
    time_horizon: 64
    summary_freq: 8000
    self_play:
      save_steps: 8000
      team_change: 40000
      swap_steps: 2000
      window: 10
      play_against_latest_model_ratio: 0.5
